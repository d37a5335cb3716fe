"""TRL's `SFTTrainer`, with the same weights on any number of ranks."""

from __future__ import annotations

import copy
from typing import Any

import trl

from samestep._packed.view import PackedDataset
from samestep.transformers import TrainerMixin, _versions
from samestep.transformers._data import is_packed

__all__ = ["SFTTrainer"]

# Its methods are mostly untyped.
_Stock: Any = trl.SFTTrainer  # type: ignore[attr-defined]


class SFTTrainer(TrainerMixin, _Stock):  # type: ignore[misc]
    """TRL's `SFTTrainer`, with the promise and the options of `samestep.transformers.Trainer`.

    It also takes what `samestep.pack` returns, and neither cuts those packs nor packs them again.

    >>> import tempfile, datasets, tokenizers, transformers
    >>> words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"end": 0, "yes": 1}, "end"))
    >>> tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, eos_token="end")
    >>> model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=1, n_embd=12))
    >>> texts = datasets.Dataset.from_dict({"text": ["yes"] * 8})
    >>> args = trl.SFTConfig(tempfile.mkdtemp(), max_steps=1, use_cpu=True, bf16=False)
    >>> trainer = SFTTrainer(model, args, train_dataset=texts, processing_class=tokenizer, shards=2)
    >>> output = trainer.train(resume_from_checkpoint=True)  # doctest: +ELLIPSIS
    {'train_runtime': ...}
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        _versions.check(trl, trl.SFTTrainer, _versions.SFT_TRAINER)  # type: ignore[attr-defined]
        named = {name: _as_dataset(value) for name, value in options.items()}
        super().__init__(*map(_as_dataset, arguments), **named)

    def evaluate(self, eval_dataset: Any = None, *arguments: Any, **options: Any) -> Any:
        """As the stock method, which takes no view of packs."""
        return super().evaluate(_as_dataset(eval_dataset), *arguments, **options)

    def _prepare_dataset(
        self,
        dataset: Any,
        processing_class: Any,
        args: Any,
        packing: bool,
        formatting_func: Any,
        dataset_name: str,
    ) -> Any:
        if is_packed(dataset):
            # `max_length` would cut a pack's tokens but not its `seq_lengths`, and packing it again
            # would lose them.
            args = copy.copy(args)
            args.max_length = None
            packing = False
        return super()._prepare_dataset(
            dataset, processing_class, args, packing, formatting_func, dataset_name
        )


def _as_dataset(value: Any) -> Any:
    """TRL takes only a `datasets.Dataset`, or a dict of them."""
    if isinstance(value, PackedDataset):
        return value.to_dataset()
    if type(value) is dict and any(isinstance(each, PackedDataset) for each in value.values()):
        return {name: _as_dataset(each) for name, each in value.items()}
    return value
