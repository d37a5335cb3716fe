"""Runs the stock trainer's code on some batches as if this were the only rank.

That code gathers and scales by the number of ranks in every batch. Ranks here have unequal numbers
of batches, so a collective would hang, and scaling by 3 is not exact. What it counts meanwhile is
added over the ranks afterwards.
"""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from samestep.torch._group import Group


@contextlib.contextmanager
def replaced(target: object, **values: object) -> Iterator[None]:
    """Gives an object these attributes for a block. They may hide its methods."""
    own = vars(target)
    before = {name: own[name] for name in values if name in own}
    own.update(values)
    try:
        yield
    finally:
        for name in values:
            del own[name]
        own.update(before)


@contextlib.contextmanager
def alone(trainer: Any, **attributes: object) -> Iterator[None]:
    """Gives the trainer an accelerator of one process, which also has these attributes."""
    accelerator = _LoneAccelerator(trainer.accelerator, attributes)
    with (
        replaced(trainer, accelerator=accelerator),
        replaced(trainer.args, average_tokens_across_devices=False),
    ):
        yield


class _LoneAccelerator:
    num_processes = 1

    def __init__(self, accelerator: object, attributes: dict[str, object]) -> None:
        self._accelerator = accelerator
        vars(self).update(attributes)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._accelerator, name)

    def gather(self, value: Any, *_: object, **_options: object) -> Any:
        return value

    gather_for_metrics = pad_across_processes = reduce = gather

    def wait_for_everyone(self) -> None:
        pass


@contextlib.contextmanager
def tallied(trainer: Any, group: Group, place: str) -> Iterator[None]:
    """Leaves every rank with the counts and metrics of one rank that ran all the ranks' blocks.

    The ranks' batches must be in the order of the ranks, as shards are.
    """
    before = _counters(trainer)
    metrics = trl_metrics(trainer)
    earlier = dict(metrics)
    metrics.update({mode: defaultdict(list) for mode in earlier})
    try:
        yield
        noted = plain_metrics(metrics)
    finally:
        metrics.update(earlier)

    added = {name: count - before[name] for name, count in _counters(trainer).items()}
    answers = group.roll_call(place, [added, noted])
    for name, count in before.items():
        setattr(_owner(trainer, name), name, count + sum(each[name] for each, _ in answers))
    for _, theirs in answers:
        extend_metrics(metrics, theirs)
    for values in metrics.values():
        # Unlike the others it is no mean, but the count so far.
        if "num_tokens" in values and "_total_train_tokens" in before:
            values["num_tokens"] = [trainer._total_train_tokens]


def trl_metrics(trainer: Any) -> dict[str, Any]:
    """What a trainer of TRL's has noted since it last logged: a list for each mode and name."""
    metrics = getattr(trainer, "_metrics", None)
    return metrics if isinstance(metrics, dict) and metrics.keys() == {"train", "eval"} else {}


def plain_metrics(metrics: dict[str, Any]) -> list[tuple[str, str, list[float]]]:
    return [
        (mode, name, [float(value) for value in values])
        for mode, named in metrics.items()
        for name, values in named.items()
    ]


def extend_metrics(metrics: dict[str, Any], plain: list[Any]) -> None:
    for mode, name, values in plain:
        metrics[mode].setdefault(name, []).extend(values)


def _counters(trainer: Any) -> dict[str, int]:
    names = ("num_input_tokens_seen", "current_flos", "_total_train_tokens")
    counts = {name: getattr(_owner(trainer, name), name, None) for name in names}
    return {name: int(count) for name, count in counts.items() if count is not None}


def _owner(trainer: Any, counter: str) -> Any:
    return trainer.state if counter == "num_input_tokens_seen" else trainer
