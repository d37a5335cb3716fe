"""What a trainer can be given that cannot keep the promise, each with the reason."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import transformers
from torch import nn
from torch.utils.data import IterableDataset

from samestep.errors import InvalidInputError
from samestep.torch._group import Group, told

_OWN_ORDER = "adds gradients in its own order"
_DEEPSPEED = f"DeepSpeed (`deepspeed`) {_OWN_ORDER}"
_FSDP = f"Trainer's FSDP (`fsdp`) {_OWN_ORDER}; use `fully_shard` with `samestep.torch.Run`"
_DATA_PARALLEL = "DataParallel splits a batch by the number of GPUs; start a rank for each"

# The arguments that must be off.
_ARGUMENTS = {
    "deepspeed": _DEEPSPEED,
    "fsdp": _FSDP,
    "auto_find_batch_size": "auto_find_batch_size lets a device's memory decide a step's samples",
    "ignore_data_skip": "ignore_data_skip repeats samples after a resume, and skipping is free",
    "save_on_each_node": "save_on_each_node cannot be atomic; use a folder that every rank sees",
}

# A subclass's versions of these would never be called.
_REPLACED = ("get_train_dataloader", "get_batch_samples", "_run_epoch")


def check_values(values: Iterable[object]) -> None:
    """Checks whichever are arguments, models or datasets, before the stock trainer trips on one."""
    for value in values:
        if isinstance(value, transformers.TrainingArguments):
            _check_arguments(value)
        elif isinstance(value, nn.DataParallel):
            raise refusal(_DATA_PARALLEL)
        elif isinstance(value, IterableDataset):
            raise iterable_dataset(value)
        elif isinstance(value, dict):
            check_values(value.values())


def check_trainer(trainer: Any, group: Group, mixin: type) -> None:
    """Also checks what `accelerate launch` and the model itself have asked for."""
    check_values([trainer.args, trainer.model, trainer.train_dataset, trainer.eval_dataset])
    if trainer.is_deepspeed_enabled:
        raise refusal(_DEEPSPEED)
    # transformers 5.17 has no such attribute.
    is_loaded_sharded = getattr(trainer, "is_distributed_loading_by_transformers", False)
    if trainer.is_fsdp_enabled or is_loaded_sharded:
        raise refusal(_FSDP)
    if trainer.accelerator.parallelism_config is not None:
        raise refusal("parallelism_config splits the model or its sequences by the ranks")
    if trainer.args.n_gpu > 1:
        raise refusal(_DATA_PARALLEL)
    if trainer.args.world_size != group.size:
        raise refusal(
            f"there are {group.size} ranks, but transformers sees {trainer.args.world_size}; "
            "on CPUs, pass use_cpu=True"
        )

    classes = type(trainer).__mro__
    for kind in classes[classes.index(mixin) + 1 : classes.index(transformers.Trainer)]:
        for name in _REPLACED:
            if name in vars(kind):
                raise own_batches(f"{kind.__name__}.{name}")
    # The others may be wrapped from above, but nothing calls this one.
    for kind in classes[: classes.index(mixin)]:
        if "get_batch_samples" in vars(kind):
            raise own_batches(f"{kind.__name__}.get_batch_samples")


def check_optimizer(trainer: Any) -> None:
    """Only the model's gradients are added over the ranks, and only its weights are saved."""
    inside = set(trainer.model.parameters())
    for group in trainer.optimizer.param_groups:
        for each in group["params"]:
            if each.requires_grad and each not in inside:
                raise refusal(
                    f"the optimiser has a parameter outside the model, of shape {tuple(each.shape)}"
                    ", whose gradient would not be added; make it an attribute of the model"
                )


def iterable_dataset(dataset: object) -> Exception:
    return refusal(
        f"an iterable dataset ({type(dataset).__name__}) cannot be dealt to shards; use a "
        "map-style one, with a length and indices"
    )


def own_batches(what: str) -> Exception:
    return refusal(f"{what} decides the batches, which have to be Samestep's")


def refusal(reason: str) -> Exception:
    return told(InvalidInputError(f"cannot keep the same weights on any ranks: {reason}"))


def _check_arguments(args: Any) -> None:
    for name, reason in _ARGUMENTS.items():
        if getattr(args, name):
            raise refusal(reason)
    if args.train_sampling_strategy not in ("random", "sequential"):
        raise own_batches(f"train_sampling_strategy={args.train_sampling_strategy!r}")
    optimiser = getattr(args.optim, "value", args.optim)
    if optimiser.endswith(("lomo", "layerwise")):
        raise refusal(f"optim={optimiser!r} changes the weights before the shards are added")
