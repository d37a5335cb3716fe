"""One step of a loader: this rank's shards, and what the whole step holds."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import TYPE_CHECKING, Any

import torch
from torch import nn

from samestep import Key
from samestep.errors import InvalidInputError
from samestep.torch import _outsiders, _seeding
from samestep.torch._backward import Pass, backward
from samestep.torch._group import Group
from samestep.torch._model import admit, fsdp_modules
from samestep.torch._settings import new_memory_unfilled

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


@dataclasses.dataclass(frozen=True)
class Shard:
    """One shard's share of a step. At the end of an epoch it may have no samples.

    >>> from samestep.torch import Loader
    >>> loader = Loader(range(10), batch_size=3, shards=2, shuffle=False, micro_batch_size=2)
    >>> next(iter(loader)).shards[1].batches
    [tensor([3, 4]), tensor([5])]
    """

    number: int
    indices: NDArray[np.int64]
    """Its samples, by their indices in the dataset."""
    real: NDArray[np.int64]
    """The same, less the repeats that `tail="fill"` adds."""
    features: tuple[int, ...]
    """What the sampler has drawn for it."""
    batches: list[Any]
    """Its micro-batches, as they were collated."""


class Step:
    """One update of the weights. Its counts are of all shards, and the same on every rank.

    >>> from samestep.torch import Loader
    >>> model = torch.nn.Linear(1, 1, bias=False)
    >>> data = torch.tensor([[1.0], [2.0], [6.0]])
    >>> for step in Loader(data, batch_size=2, shards=2):
    ...     loss = step.backward(model, lambda batch: model(batch).sum() / step.samples)
    >>> model.weight.grad
    tensor([[3.]])

    Attributes:
        number: The steps before it in the whole run.
        epoch: Its epoch, from 0.
        samples: Its number of samples.
        micro_batches: Its number of micro-batches.
        shards: This rank's shards.
        shard: Inside `backward` or `for batch in step`, the one whose micro-batch is being run.
        is_spare: Under FSDP, whether that micro-batch is only a repeat, whose result is dropped.
    """

    def __init__(
        self,
        *,
        group: Group,
        key: Key,
        number: int,
        epoch: int,
        samples: int,
        targets: int | None,
        sizes: list[int],
        shards: list[Shard],
        deal_in_turns: Callable[[list[int]], list[Shard]],
    ) -> None:
        self.number = number
        self.epoch = epoch
        self.samples = samples
        self.micro_batches = sum(sizes)
        self.shards = shards
        self.shard: Shard | None = None
        self.is_spare = False
        self._group = group
        self._key = key
        self._targets = targets
        # Every shard's number of micro-batches.
        self._sizes = sizes
        self._deal_in_turns = deal_in_turns
        # How often its shards have been gone through. Each time has other random values.
        self._rounds = 0
        self._is_begun = False
        self._is_trained_on = False

    @property
    def targets(self) -> int:
        """Its number of next-token labels: those of `labels` but the first of a row, less -100s."""
        if self._targets is None:
            raise InvalidInputError(
                'step.targets needs batches that are dicts with "labels" for each token; for '
                "others, divide by step.samples or give the loader count_targets="
            )
        return self._targets

    def backward(self, model: nn.Module, function: Callable[[Any], torch.Tensor]) -> torch.Tensor:
        """Sets every `.grad` of the model to the whole step's, and returns the step's loss.

        `function` gets each of this rank's micro-batches, on the run's device, and returns its
        share of the loss. It must call no collective. Gradients from before are dropped, and a
        parameter that no shard uses gets None.
        """
        self._is_begun = True
        is_new = admit(self._group, model)
        has_samples = any(shard.batches for shard in self.shards)
        try:
            with new_memory_unfilled(), _outsiders.statistics_kept(model, has_samples=has_samples):
                if fsdp_modules(model):
                    from samestep.torch import _fsdp  # It takes a second to import.

                    loss = _fsdp.backward(self, model, function)
                else:
                    loss = backward(self, model, function, is_new=is_new)
        finally:
            self.shard = None
            self.is_spare = False
        self._end_round()
        return loss

    def __iter__(self) -> Iterator[Any]:
        """This rank's micro-batches, each with the generators seeded for it, for another loop."""
        self._is_begun = True
        self._is_trained_on = True
        for shard in self.shards:
            for index in range(len(shard.batches)):
                yield self._enter(Pass(shard, index))
        self.shard = None
        self._end_round()

    def __repr__(self) -> str:
        return f"Step(number={self.number}, epoch={self.epoch}, samples={self.samples})"

    def _enter(self, micro: Pass) -> Any:
        """Seeds the generators for a micro-batch, and returns it on the device."""
        self.shard = micro.shard
        key = self._key.child("shard", micro.shard.number, micro.index, self._rounds)
        _seeding.seed(key, self._group.device)
        return to_device(micro.shard.batches[micro.index], self._group.device)

    def _end_round(self) -> None:
        # What the rest of the step draws must not depend on which shard this rank ran last.
        _seeding.seed(self._key.child("after", self._rounds), self._group.device)
        self._rounds += 1
        self._is_trained_on = True


def to_device(value: Any, device: torch.device) -> Any:
    """The batch with its tensors on the device. Loaded batches are on the CPU already."""
    if device.type == "cpu":
        return value
    if isinstance(value, torch.Tensor):
        return value.to(device, non_blocking=value.is_pinned())
    if isinstance(value, Mapping):
        moved = copy.copy(value) if isinstance(value, MutableMapping) else {}
        moved.update({name: to_device(each, device) for name, each in value.items()})
        return moved
    if hasattr(value, "to"):
        return value.to(device)
    if isinstance(value, list | tuple):
        items = [to_device(each, device) for each in value]
        return value._make(items) if hasattr(value, "_make") else type(value)(items)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = [field.name for field in dataclasses.fields(value) if field.init]
        fields = {name: to_device(getattr(value, name), device) for name in names}
        return dataclasses.replace(value, **fields)
    return value
