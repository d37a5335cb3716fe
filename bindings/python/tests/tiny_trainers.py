"""Tiny models, datasets and recipes for the tests of `samestep.transformers` and `samestep.trl`."""

import gc
import random

import numpy as np
import peft
import tokenizers
import torch
import transformers
import trl
from datasets import Dataset

import samestep as ss
from samestep.torch import digest
from samestep.transformers import Trainer, TrainerMixin
from samestep.trl import SFTTrainer

# Each `train` collects garbage, which over these libraries' objects takes longer than its steps.
gc.freeze()

VOCABULARY = 48
SHARDS = 5

# A step has 20 samples, so an epoch's last has 3: some shards have none, and so has one of 3 ranks.
ROWS = 43
ARGUMENTS = {
    "per_device_train_batch_size": 2,
    "gradient_accumulation_steps": 2,
    "per_device_eval_batch_size": 3,
    "num_train_epochs": 2,
    "learning_rate": 1e-2,
    # So that a checkpoint falls between two logs.
    "logging_steps": 3,
    "save_steps": 2,
    "include_num_input_tokens_seen": "non_padding",
    "use_cpu": True,
    "bf16": False,
    "disable_tqdm": True,
}
EVALUATING = {"eval_strategy": "steps", "eval_steps": 2}

_SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 16,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    # Large, so that a leak between sequences shows in the loss.
    "initializer_range": 0.3,
}


def llama(dropout=0.1, **options):
    torch.manual_seed(0)
    config = transformers.LlamaConfig(**_SIZES, attention_dropout=dropout, **options)
    return transformers.LlamaForCausalLM(config)


def mixtral(dropout=0.1):
    torch.manual_seed(0)
    experts = {"num_local_experts": 4, "num_key_value_heads": 2, "router_aux_loss_coef": 0.1}
    config = transformers.MixtralConfig(**_SIZES, **experts, attention_dropout=dropout)
    return transformers.MixtralForCausalLM(config)


def bert(dropout=0.1):
    torch.manual_seed(0)
    dropouts = {"hidden_dropout_prob": dropout, "attention_probs_dropout_prob": dropout}
    return transformers.BertForSequenceClassification(transformers.BertConfig(**_SIZES, **dropouts))


class Regression(torch.nn.Module):
    """No model of transformers', and with no argument for the loss's count."""

    def __init__(self, *, normalises=True):
        super().__init__()
        torch.manual_seed(0)
        norm = torch.nn.BatchNorm1d(2) if normalises else torch.nn.Identity()
        self.layers = torch.nn.Sequential(norm, torch.nn.Flatten(), torch.nn.Linear(6, 1))

    def forward(self, points, labels):
        return {"loss": (self.layers(points).squeeze(1) - labels).square().mean()}


def tokenizer():
    words = tokenizers.models.WordLevel({f"w{token}": token for token in range(VOCABULARY)}, "w0")
    splitter = tokenizers.Tokenizer(words)
    splitter.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=splitter, pad_token="w0", eos_token="w2"
    )


def sequences(rows=ROWS, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.integers(3, 12, size=rng.integers(3, 12)).tolist() for _ in range(rows)]


def tokens(rows=ROWS, seed=0):
    found = sequences(rows, seed)
    return Dataset.from_dict({"input_ids": found, "labels": found, "id": range(rows)})


def texts(rows=ROWS, seed=0):
    lines = [" ".join(f"w{token}" for token in each) + " " for each in sequences(rows, seed)]
    return Dataset.from_dict({"text": lines})


def classes(rows=ROWS, seed=0):
    return [{"input_ids": each, "label": each[0] % 2} for each in sequences(rows, seed)]


def points(rows=ROWS):
    values = torch.randn(rows, 2, 3, generator=torch.Generator().manual_seed(0))
    return [{"points": each, "labels": each.sum()} for each in values]


def padding():
    return transformers.DataCollatorForSeq2Seq(tokenizer())


def masking(rows):
    """A collator that draws from all three global generators."""
    batch = tokenizer_for_masking.pad(rows, return_tensors="pt")
    batch["labels"] = batch.pop("label")
    is_hidden = torch.rand(batch["input_ids"].shape) < (np.random.rand() + random.random()) / 4
    batch["input_ids"][is_hidden] = 1
    return batch


tokenizer_for_masking = tokenizer()


def summarise(prediction):
    """Metrics that change if any prediction does, or its place."""
    values = np.asarray(prediction.predictions, np.float64).ravel()
    return {"samples": len(prediction.label_ids), "weighted": values @ np.arange(len(values))}


def arguments(folder, **options):
    return transformers.TrainingArguments(str(folder), **{**ARGUMENTS, **options})


def sft_arguments(folder, **options):
    return trl.SFTConfig(str(folder), **{**ARGUMENTS, "pad_to_multiple_of": None, **options})


def language(folder, *, kind=Trainer, model=None, dataset=None, extra=None, **options):
    return kind(
        model or llama(),
        arguments(folder, **{**EVALUATING, **options}),
        data_collator=padding(),
        train_dataset=dataset or tokens(),
        eval_dataset=tokens(13, seed=1),
        compute_metrics=summarise,
        preprocess_logits_for_metrics=lambda logits, labels: logits.argmax(-1),
        **{"shards": SHARDS, **(extra or {})} if issubclass(kind, TrainerMixin) else {},
    )


def supervised(folder, *, kind=SFTTrainer, model=None, dataset=None, extra=None, **options):
    return kind(
        model or llama(),
        sft_arguments(folder, **{**EVALUATING, **options}),
        train_dataset=dataset or texts(),
        eval_dataset=texts(13, seed=1),
        processing_class=tokenizer(),
        **{"shards": SHARDS, **(extra or {})} if issubclass(kind, TrainerMixin) else {},
    )


def adapters(folder):
    lora = peft.LoraConfig(r=2, lora_dropout=0.1, target_modules=["q_proj", "v_proj"])
    options = {"bf16": True, "packing": True, "max_length": 16, "gradient_accumulation_steps": 1}
    return supervised(folder, extra={"peft_config": lora}, **options)


def experts(folder):
    return supervised(folder, model=mixtral())


def classifier(folder):
    return Trainer(
        bert(),
        arguments(folder, **EVALUATING, dataloader_num_workers=1),
        data_collator=masking,
        train_dataset=classes(),
        eval_dataset={"a": classes(7, seed=1), "b": classes(2, seed=2)},
        compute_metrics=summarise,
        shards=SHARDS,
    )


def packs(folder):
    packed = ss.pack(tokens(90), 16)
    args = arguments(folder, **EVALUATING)
    return Trainer(llama(), args, train_dataset=packed, eval_dataset=packed, shards=SHARDS)


class Noisy(transformers.Trainer):
    """Someone's own subclass, which draws, gathers and scales as if under DDP."""

    def training_step(self, model, inputs, num_items_in_batch=None):
        inputs["points"] = inputs["points"] + torch.randn_like(inputs["points"]) / 10
        return super().training_step(model, inputs, num_items_in_batch)

    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        samples = self.accelerator.gather(torch.tensor([len(inputs["points"])])).sum()
        return model(**inputs)["loss"] * self.accelerator.num_processes / samples


class ReproducibleNoisy(TrainerMixin, Noisy):
    pass


def subclass(folder):
    args = arguments(folder, include_num_input_tokens_seen="no")
    return ReproducibleNoisy(Regression(), args, train_dataset=points(), shards=SHARDS)


RECIPES = {
    each.__name__: each
    for each in (language, supervised, adapters, experts, classifier, packs, subclass)
}


class After(transformers.TrainerCallback):
    """Calls a function with the control at the end of a step."""

    def __init__(self, step, function):
        self.step = step
        self.function = function

    def on_step_end(self, args, state, control, **_):
        if state.global_step == self.step:
            self.function(control)


def train(trainer, resume=True):
    """Trains to the end, and returns the digest with all that was logged but the times."""
    trainer.train(resume_from_checkpoint=resume)
    return {"digest": digest(trainer.model), "log": logged(trainer)}


def logged(trainer):
    times = ("runtime", "per_second", "preparation_time")
    return [
        {name: value for name, value in line.items() if not name.endswith(times)}
        for line in trainer.state.log_history
    ]
