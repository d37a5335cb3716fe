"""Tiny models and datasets, and the loop of the manual, for the tests of `samestep.torch`."""

import random

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from samestep.torch import Collator, Run, digest

SHARDS = 7


def train(folder, recipe, *, save_every=2, extra=None, after_step=None, **options):
    """Runs a recipe to its end, and returns the digest with what else must not vary."""
    run = Run(folder, **{"seed": 1, "shards": SHARDS, **options})
    with run.seeded("weights"):
        model = recipe.model(run)
    optimizer = recipe.optimizer(model)
    loader = recipe.loader(run)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, len(loader))
    log = Log()
    objects = {"model": model, "optimizer": optimizer, "schedule": schedule, "log": log}
    start = run.resume(**objects, loader=loader, **(extra or {}))

    for step in loader:
        loss = step.backward(model, lambda batch, step=step: recipe.loss(model, batch, step))
        norm = run.clip_grad_norm(model, 0.5)
        optimizer.step()
        schedule.step()
        log.lines.append([step.number, step.samples, loss.item(), norm.item(), draws()])
        if after_step:
            after_step(step)
        run.save(every=save_every)
    return {"digest": digest(model), "log": log.lines, "after": draws(), "start": start}


def ending(result):
    """What a resumed run shares with an unbroken one."""
    return {**result, "start": None}


def draws():
    return [torch.rand(1).item(), np.random.rand(), random.random()]


class Log:
    def __init__(self):
        self.lines = []

    def state_dict(self):
        return {"lines": self.lines}

    def load_state_dict(self, state):
        self.lines = state["lines"]


class Tripwire:
    """Calls a function in the middle of a save: the `count`th, not counting `resume`'s look."""

    def __init__(self, count, function):
        self.left = count + 1
        self.function = function

    def state_dict(self):
        self.left -= 1
        if self.left == 0:
            self.function()
        return {}

    def load_state_dict(self, state):
        pass


class Recipe:
    """A perceptron with dropout. 31 samples make two whole steps, and one with empty shards."""

    loading = {}

    def model(self, run):
        return nn.Sequential(nn.Linear(5, 11), nn.Tanh(), nn.Dropout(0.2), nn.Linear(11, 1))

    def optimizer(self, model):
        return torch.optim.AdamW(model.parameters(), lr=0.01)

    def dataset(self):
        return torch.randn(31, 6, generator=torch.Generator().manual_seed(0))

    def loader(self, run):
        return run.loader(self.dataset(), **{"batch_size": 2, "epochs": 2, **self.loading})

    def loss(self, model, batch, step):
        return (model(batch[:, :5])[:, 0] - batch[:, 5]).square().sum() / step.samples


class Llama(Recipe):
    loading = {"collate_fn": Collator()}
    config = {}

    def model(self, run):
        from transformers import LlamaConfig, LlamaForCausalLM

        config = LlamaConfig(
            vocab_size=50,
            hidden_size=16,
            intermediate_size=22,
            num_hidden_layers=2,
            num_attention_heads=2,
            num_key_value_heads=1,
            attention_dropout=0.1,
            tie_word_embeddings=True,
            **self.config,
        )
        return LlamaForCausalLM(config)

    def dataset(self):
        generator = np.random.default_rng(0)
        return [{"input_ids": generator.integers(50, size=3 + row % 9)} for row in range(31)]

    def loss(self, model, batch, step):
        return model(**batch, num_items_in_batch=step.targets).loss


class Pictures:
    """Augments with all three global generators."""

    def __len__(self):
        return 31

    def __getitem__(self, index):
        picture = torch.arange(36.0).mul(index + 1).sin().view(1, 6, 6)
        picture = picture + 0.1 * torch.randn(1, 6, 6) + np.float32(np.random.normal(0, 0.1))
        return (picture.flip(2) if random.random() < 0.5 else picture), index % 3


class Convolutional(Recipe):
    loading = {"num_workers": 2}

    def model(self, run):
        layers = [nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Conv2d(4, 3, 4)]
        return nn.Sequential(*layers, nn.Flatten()).to(memory_format=torch.channels_last)

    def dataset(self):
        return Pictures()

    def loss(self, model, batch, step):
        pictures, classes = batch
        return functional.cross_entropy(model(pictures), classes, reduction="sum") / step.samples


class Oddities(nn.Module):
    """Parameters that are unused, seldom used, frozen, tied, empty, and of several types."""

    def __init__(self):
        super().__init__()
        self.first = nn.Linear(5, 5)
        self.tied = nn.Linear(5, 5)
        self.tied.weight = self.first.weight
        self.frozen = nn.Linear(5, 5).requires_grad_(False)
        self.unused = nn.Linear(5, 5)
        self.seldom = nn.Linear(5, 5)
        self.brain = nn.Linear(5, 5).bfloat16()
        self.half_ = nn.Parameter(torch.ones(5).half())
        self.double_ = nn.Linear(5, 1).double()
        self.twins = nn.ParameterList([torch.zeros(5), torch.zeros(5)])
        self.scalar = nn.Parameter(torch.tensor(1.0))
        self.empty = nn.Parameter(torch.zeros(0))

    def forward(self, x):
        x = self.frozen(self.tied(self.first(x).tanh()))
        # Autograd gives both twins one tensor as their gradient.
        x = x + (self.twins[0].view(1, 5) + self.twins[1].view(1, 5)) + self.empty.sum()
        if x[0, 0] > x[0, 1] + 0.3:
            x = self.seldom(x)
        x = self.brain(x.bfloat16()).half() * self.half_ * self.scalar
        return self.double_(x.double())


class Odd(Recipe):
    loading = {"batch_size": 3, "micro_batch_size": 2, "epochs": 3}

    def model(self, run):
        return Oddities()

    def optimizer(self, model):
        return torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9, weight_decay=0.1)


class Sparse(Recipe):
    def model(self, run):
        return nn.Embedding(200, 3, sparse=True)

    def optimizer(self, model):
        return torch.optim.SparseAdam(model.parameters(), lr=0.1)

    def dataset(self):
        return torch.randint(200, (31, 4), generator=torch.Generator().manual_seed(0))

    def loss(self, model, batch, step):
        return model(batch).square().sum() / step.samples


def changed(recipe, *, wrap=None, **attributes):
    """A recipe whose model goes through `wrap(model, run)`, with other attributes."""

    class Changed(recipe):
        def model(self, run):
            model = super().model(run)
            return wrap(model, run) if wrap else model

    return type(recipe.__name__, (Changed,), attributes)()


def sharding(blocks, ignored=lambda model: [], **options):
    """A `wrap` that applies FSDP2, with `blocks(model)` wrapped by themselves."""

    def wrap(model, run):
        from torch.distributed.fsdp import fully_shard

        model.to(memory_format=torch.contiguous_format)
        for module in [*blocks(model), model]:
            fully_shard(module, mesh=run.mesh, ignored_params=set(ignored(model)), **options)
        return model

    return wrap
