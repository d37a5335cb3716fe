"""A step's gradient, from the trainer's own `training_step` on each micro-batch.

To that method the whole step looks like one device's accumulation: `num_items_in_batch` and
`current_gradient_accumulation_steps` cover every shard.
"""

from __future__ import annotations

import math
from typing import Any, ClassVar

import torch
from torch import nn

from samestep.torch._group import Group
from samestep.torch._step import Step
from samestep.transformers._alone import alone, tallied


def backward(trainer: Any, group: Group, model: nn.Module, step: Step) -> torch.Tensor:
    """Sets every `.grad`, adds to the trainer's counters, and returns the step's loss."""
    # The stock method does these, but a rank may have no samples at the end of an epoch.
    model.train()
    if callable(getattr(trainer.optimizer, "train", None)):
        trainer.optimizer.train()
    if trainer.accelerator.scaler is not None:
        trainer.accelerator.scaler.scale(torch.zeros((), device=group.device))

    trainer.current_gradient_accumulation_steps = step.micro_batches
    runner = _Runner(trainer, model, _count_items(trainer, group, step))
    with (
        tallied(trainer, group, f"counting step {step.number}"),
        alone(trainer, backward=runner.backward),
    ):
        loss = step.backward(model, runner.run)

    # The stock trainer would add the ranks' counts once more.
    trainer.state.total_flos += trainer.current_flos
    trainer.current_flos = 0
    return loss


def _count_items(trainer: Any, group: Group, step: Step) -> float | None:
    """The step's targets, as the trainer counts them. None if its loss takes no count."""
    batches = [batch for shard in step.shards for batch in shard.batches]
    with group.together(f"counting the targets of step {step.number}") as call, alone(trainer):
        counts = [trainer._get_num_items_in_batch([each], torch.device("cpu")) for each in batches]
        call.value = [None if count is None else float(count) for count in counts]
    counts = [count for theirs in call.values for count in theirs]
    return None if None in counts else math.fsum(counts)


class _Count(torch.Tensor):
    """A `num_items_in_batch` that notes whether anything has looked at it."""

    is_read: ClassVar[bool] = False

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        cls.is_read = True
        with torch._C.DisableTorchFunctionSubclass():
            return func(*args, **(kwargs or {}))


class _Runner:
    """Runs a step's micro-batches.

    The stock trainer takes any model with `**kwargs` to have divided by `num_items_in_batch`. BERT
    ignores it and returns a mean, as do many subclasses. The sum of those would be as many times
    too large as there are micro-batches, so a loss that has not read the count is divided here.
    """

    def __init__(self, trainer: Any, model: nn.Module, items: float | None) -> None:
        self._trainer = trainer
        self._model = model
        self._items = items
        self._accelerator = trainer.accelerator
        self._divisor = 1
        # transformers 5.17 has no such attribute, and always presumes.
        is_declared = getattr(trainer, "loss_is_scaled_for_ga", None) is not None
        is_presumed = not is_declared and trainer.compute_loss_func is None
        self._watches_count = (
            items is not None
            and is_presumed
            and trainer.model_accepts_loss_kwargs
            # The compiler looks at every input, though only when it compiles.
            and not _is_compiled(model)
        )

    def run(self, batch: Any) -> torch.Tensor:
        trainer = self._trainer
        count = None
        if self._items is not None:
            count = torch.tensor(self._items, device=trainer.args.device)
            count = count.as_subclass(_Count) if self._watches_count else count

        _Count.is_read = False
        self._divisor = 1
        loss: torch.Tensor = trainer.training_step(self._model, batch, count)
        trainer.current_flos += int(trainer.floating_point_ops(batch))
        trainer._track_num_input_tokens(batch)
        # The gradients are there already. `Step.backward` wants a graph, and gets an empty one.
        return (loss.detach() / self._divisor).requires_grad_()

    def backward(self, loss: torch.Tensor, **options: Any) -> None:
        if self._watches_count and not _Count.is_read:
            self._divisor = self._trainer.current_gradient_accumulation_steps
        self._accelerator.backward(loss / self._divisor, **options)


def _is_compiled(model: nn.Module) -> bool:
    return any(
        "_orig_mod" in module._modules or module._compiled_call_impl is not None
        for module in model.modules()
    )
