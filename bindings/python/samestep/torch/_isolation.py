"""Finds out by experiment whether a model keeps the sequences of a batch apart.

Each sequence of a small batch is replaced in turn. Its own outputs then change, and those of the
others must not.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from samestep.errors import InvalidInputError, WrongTypeError
from samestep.torch._collator import Collator

# Free: the sequences of the two packs that are tried. Two, since some kernels take only a batch of
# one row for packed.
PACKS = ([5, 3, 4], [4, 5])
# Free: the tokens that are tried are below this, unless the vocabulary is smaller.
VOCABULARY = 100
# Free: a change elsewhere that is under this share of the replaced sequence's own is rounding. A
# mixture of experts causes some, since its experts' batches change size.
LEAST_LEAK = 1e-4

Collate = Callable[[list[dict[str, Any]]], Mapping[str, Any]]


def check_isolation(model: torch.nn.Module, collator: Collate | None = None) -> bool:
    """Whether `model(**batch)` keeps the sequences of a `Collator`'s batch from each other.

    Models with recurrent or convolutional layers often do not, nor does one that makes its own
    causal mask. Call it on the model as it will be trained: on its device, and with its attention.
    It runs six small batches in eval mode, and leaves the model as it was.

    >>> from transformers import GPT2Config, GPT2LMHeadModel
    >>> model = GPT2LMHeadModel(GPT2Config(n_layer=1, n_embd=16, n_head=2))
    >>> check_isolation(model)
    True

    Args:
        model: Returns logits or hidden states, as a tensor or as transformers' models do.
        collator: The one that makes your batches, by default `Collator()`.
    """
    collate = collator or Collator()
    modes = [(module, module.training) for module in model.modules()]
    # Dropout would change every output.
    model.eval()
    try:
        with torch.no_grad():
            return _is_isolated(model, collate)
    finally:
        for module, training in modes:
            module.training = training


def _is_isolated(model: torch.nn.Module, collate: Collate) -> bool:
    lengths = [length for pack in PACKS for length in pack]
    sequences = np.repeat(np.arange(len(lengths)), lengths)
    vocabulary = _vocabulary(model)
    tokens = np.random.default_rng(0).integers(vocabulary, size=len(sequences))

    batch = collate(_rows(tokens))
    outputs = _outputs(model, batch)
    tolerance = max(LEAST_LEAK, 2 * _precision(model, outputs))

    for sequence in range(len(lengths)):
        replaced = np.where(sequences == sequence, (tokens + 1) % vocabulary, tokens)
        other_batch = collate(_rows(replaced))
        change = (_outputs(model, other_batch).double() - outputs.double()).abs().amax(dim=-1)

        # The collator decides where the tokens lie, so it is asked.
        is_replaced = batch["input_ids"] != other_batch["input_ids"]
        is_other = _places(collate, sequences != sequence)
        own_change = change[is_replaced].max()
        if not own_change > 0:
            raise InvalidInputError(
                f"replacing a sequence changes the model's outputs for it by {own_change.item()}, "
                "so they cannot show a leak"
            )
        if not change[is_other].max() <= tolerance * own_change:
            return False
    return True


def _rows(tokens: NDArray[Any]) -> list[dict[str, Any]]:
    """The packs, with these tokens end to end."""
    rows = []
    start = 0
    for lengths in PACKS:
        stop = start + sum(lengths)
        rows.append({"input_ids": tokens[start:stop].tolist(), "seq_lengths": list(lengths)})
        start = stop
    return rows


def _places(collate: Collate, chosen: NDArray[np.bool_]) -> torch.Tensor:
    """The places of a batch at which the chosen tokens lie."""
    marked: torch.Tensor = collate(_rows(chosen.astype(np.int64)))["input_ids"]
    blank: torch.Tensor = collate(_rows(np.zeros(len(chosen), np.int64)))["input_ids"]
    return marked != blank


def _outputs(model: torch.nn.Module, batch: Mapping[str, Any]) -> torch.Tensor:
    """The model's vector for each place, on the CPU."""
    device = next(model.parameters(), torch.zeros(0)).device
    inputs = {
        name: value.to(device) if isinstance(value, torch.Tensor) else value
        for name, value in batch.items()
    }
    result = model(**inputs)

    if isinstance(result, Mapping):
        candidates = [result.get("logits"), result.get("last_hidden_state")]
    elif isinstance(result, tuple):
        candidates = list(result)
    else:
        candidates = [getattr(result, "logits", result)]
    for candidate in candidates:
        if isinstance(candidate, torch.Tensor) and candidate.shape[:2] == batch["input_ids"].shape:
            return candidate.reshape(*candidate.shape[:2], -1).cpu()
    raise WrongTypeError(
        f"the model returns a {type(result).__name__} with no logits or hidden state for each token"
    )


def _vocabulary(model: torch.nn.Module) -> int:
    for module in model.modules():
        if isinstance(module, torch.nn.Embedding):
            return min(module.num_embeddings, VOCABULARY)
    return VOCABULARY


def _precision(model: torch.nn.Module, outputs: torch.Tensor) -> float:
    """The rounding of the coarsest type that the model computes in."""
    dtypes = {outputs.dtype, *(parameter.dtype for parameter in model.parameters())}
    # Types of one byte only store weights.
    computed = [dtype for dtype in dtypes if dtype.is_floating_point and dtype.itemsize > 1]
    return max((torch.finfo(dtype).eps for dtype in computed), default=0.0)
