"""Packs in the stock trainers of TRL and transformers, and the examples of the manual's page."""

import re
from pathlib import Path

import numpy as np
import pytest
import tokenizers
import torch
import transformers
import trl
from datasets import Dataset

import samestep as ss
from samestep.torch import Collator

PAGE = Path(__file__).parents[3] / "docs" / "packed-data.md"
VOCABULARY = 64
ROWS = 12

# One step over the whole dataset.
ONE_STEP = {
    "max_steps": 1,
    "per_device_train_batch_size": ROWS,
    "use_cpu": True,
    "bf16": False,
    "save_strategy": "no",
    "disable_tqdm": True,
}


def tiny_llama():
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=16,
        intermediate_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        # Large, so that a leak between sequences shows in the loss.
        initializer_range=0.5,
    )
    return transformers.LlamaForCausalLM(config)


def tiny_tokenizer():
    words = tokenizers.models.WordLevel({str(token): token for token in range(VOCABULARY)}, "0")
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer(words), pad_token="0", eos_token="2"
    )


def prompts_and_answers(marked_by):
    """A dataset whose prompts are no targets, and its targets in order of value."""
    rng = np.random.default_rng(0)
    rows = []
    targets = []
    for number in range(ROWS):
        prompt = rng.integers(3, VOCABULARY, size=rng.integers(1, 5)).tolist()
        answer = rng.integers(3, VOCABULARY, size=rng.integers(1, 6)).tolist()
        marks = [0] * len(prompt) + [1] * len(answer)
        if marked_by == "labels":
            marks = [-100] * len(prompt) + answer
        row = {"input_ids": prompt + answer, marked_by: marks, "attention_mask": [1] * len(marks)}
        # What tokenizing with `map` leaves behind.
        texts = {"prompt": "a", "completion": "b", "id": number}
        rows.append(row | texts)
        targets += answer
    return Dataset.from_list(rows), sorted(targets)


def first_step(trainer):
    """The targets of a trainer's one step, in order of value, and its loss."""
    [batch] = trainer.get_train_dataloader()
    labels = batch["labels"][:, 1:]
    return sorted(labels[labels != -100].tolist()), trainer.train().training_loss


@pytest.mark.parametrize("marked_by", ["labels", "completion_mask", "assistant_masks"])
def test_sft_trainer_has_the_same_targets_and_first_loss_as_unpacked(marked_by, tmp_path):
    dataset, targets = prompts_and_answers(marked_by)

    def train(dataset):
        args = trl.SFTConfig(tmp_path, max_length=None, completion_only_loss=True, **ONE_STEP)
        trainer = trl.SFTTrainer(
            tiny_llama(), args, train_dataset=dataset, processing_class=tiny_tokenizer()
        )
        return first_step(trainer)

    packs = ss.pack(dataset, 20).to_dataset()
    assert len(packs) < ROWS / 2
    plain_targets, plain_loss = train(dataset)
    packed_targets, packed_loss = train(packs)
    assert packed_targets == plain_targets == targets
    assert packed_loss == pytest.approx(plain_loss, rel=1e-5)


def test_trainer_cannot_silently_remove_the_boundaries(tmp_path):
    dataset, targets = prompts_and_answers("completion_mask")
    packed = ss.pack(dataset, 20)

    def train(dataset, **options):
        args = transformers.TrainingArguments(tmp_path, **ONE_STEP, **options)
        trainer = transformers.Trainer(
            tiny_llama(), args, train_dataset=dataset, data_collator=Collator()
        )
        return first_step(trainer)

    _, loss = train(dataset, remove_unused_columns=False)
    expected = (targets, pytest.approx(loss, rel=1e-5))
    assert train(packed) == expected
    assert train(packed.to_dataset(), remove_unused_columns=False) == expected
    with pytest.warns(UserWarning, match="remove_unused_columns=False"):
        assert train(packed.to_dataset()) != expected


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    assert len(examples) == 5
    names = {"model": tiny_llama(), "tokenizer": tiny_tokenizer()}
    for example in examples:
        exec(example, names)
