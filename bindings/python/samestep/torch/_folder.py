"""A folder of train-state's checkpoints, for all ranks at once. Rank 0 holds its lock."""

from __future__ import annotations

import contextlib
import os
import weakref
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from samestep import _native
from samestep.errors import MismatchError
from samestep.torch._group import Group, told
from samestep.torch._settings import differences, environment, warn

# Frozen: what comes before the name of a setting that is only warned of.
_ENVIRONMENT = "environment: "


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint whose files have been verified."""

    step: int
    path: Path
    settings: dict[str, str]


@dataclass
class Draft:
    """A checkpoint that is being written. Every file below `path` becomes part of it."""

    path: Path
    own_files: list[str] = field(default_factory=list)
    """Files that this rank has written and will hash itself, so that rank 0 need not read them."""
    spared: list[int] = field(default_factory=list)
    """The steps of older checkpoints that this save must not remove."""


class Folder:
    """Every rank makes the same calls on it. `keep=None` keeps every checkpoint."""

    def __init__(
        self,
        group: Group,
        path: str | os.PathLike[str],
        *,
        keep: int | None,
        prefix: str = "step-",
        digits: int = 8,
    ) -> None:
        self.path = Path(path).resolve()
        self._group = group
        self._folder = _native.Folder(self.path, prefix, digits, keep)
        self._saver: _native.Saver | None = None

    def steps(self) -> list[int]:
        """The steps that have a checkpoint, whole or not, from the oldest. Any rank may ask."""
        return self._folder.steps()

    def latest(self) -> Checkpoint | None:
        """The newest whole checkpoint. Damaged ones after it are set aside, with a warning."""
        with self._group.together("looking for a checkpoint") as call:
            if self._group.rank == 0:
                for report in self._locked().fall_back():
                    warn(self._group, report)
                if steps := self._folder.steps():
                    call.value = self._describe(steps[-1], verify=False)
        return _checkpoint(call.values[0]) if call.values[0] else None

    def load(self, step: int) -> Checkpoint:
        """The checkpoint of `step`, which must be whole."""
        with self._group.together(f"opening the checkpoint of step {step}") as call:
            if self._group.rank == 0:
                call.value = self._describe(step, verify=True)
        return _checkpoint(call.values[0])

    def check_writable(self) -> None:
        """Finds out before any training that a save would fail."""
        with self._group.together("trying the checkpoints' folder"):
            if self._group.rank == 0:
                self._locked().check_writable()

    def set_aside_after(self, step: int) -> None:
        """Renames the checkpoints of later steps, which a run that goes back cannot save below."""
        with self._group.together(f"going back to step {step}"):
            if self._group.rank == 0:
                saver = self._locked()
                later = [each for each in self._folder.steps() if each > step]
                if names := ", ".join(saver.set_aside(each).name for each in later):
                    warn(self._group, f"{self.path} had later checkpoints, which are now {names}")

    def compare(self, checkpoint: Checkpoint, settings: Mapping[str, object]) -> None:
        """Refuses a checkpoint that differs in one of `settings`, and warns of another machine."""
        wanted = {name: str(value) for name, value in settings.items()}
        saved = {name: checkpoint.settings.get(name, "not set") for name in wanted}
        if difference := differences(wanted, saved, "in this run", "in the checkpoint"):
            raise told(MismatchError(f"cannot resume from {checkpoint.path}: {difference}"))

        here = environment(self._group.device)
        there = {name: checkpoint.settings.get(_ENVIRONMENT + name) for name in here}
        if difference := differences(here, there, "in this run", "in the checkpoint"):
            warn(self._group, f"{difference}, so the last bits may not be an unbroken run's")

    @contextlib.contextmanager
    def saving(self, step: int, settings: Mapping[str, object]) -> Iterator[Draft]:
        """Commits what the ranks write in the block, unless one of them fails.

        It replaces a checkpoint of the same step. The block has to catch up with the other ranks,
        as `Group.together` does, before any collective of its own.
        """
        group = self._group
        try:
            with group.together(f"starting to save step {step}") as begun:
                if group.rank == 0:
                    begun.value = str(self._locked().begin(step))
            draft = Draft(Path(begun.values[0]))

            with group.together(f"saving step {step}") as written:
                yield draft
                if draft.own_files:
                    written.value = self._folder.receipt(step, draft.own_files).hex()

            with group.together(f"committing step {step}"):
                if group.rank == 0:
                    receipts = [bytes.fromhex(each) for each in written.values if each]
                    self._commit(settings, receipts, draft.spared)
        finally:
            if self._saver is not None:
                self._saver.abandon()

    def unlock(self) -> None:
        """Lets another run use the folder. A later call here locks it again."""
        self._saver = None

    def _commit(
        self, settings: Mapping[str, object], receipts: list[bytes], spared: list[int]
    ) -> None:
        recorded = {name: str(value) for name, value in settings.items()}
        for name, value in environment(self._group.device).items():
            recorded[_ENVIRONMENT + name] = value
        _, warnings = self._locked().commit(recorded, receipts, spared)
        for warning in warnings:
            warn(self._group, warning)

    def _describe(self, step: int, *, verify: bool) -> list[object]:
        _, path, settings = self._folder.load(step, verify)
        return [step, str(path), settings]

    def _locked(self) -> _native.Saver:
        if self._saver is None:
            # In a notebook, the run before this one may still be alive.
            if earlier := _holders.get(self.path):
                earlier.unlock()
            self._saver = self._folder.lock()
            _holders[self.path] = self
        return self._saver


def _checkpoint(described: list) -> Checkpoint:  # type: ignore[type-arg]
    step, path, settings = described
    return Checkpoint(step, Path(path), settings)


_holders: weakref.WeakValueDictionary[Path, Folder] = weakref.WeakValueDictionary()


def _close_inherited_locks() -> None:
    """A loader's workers outlive a killed run by some seconds, and would keep its lock so long."""
    for folder in list(_holders.values()):
        folder.unlock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_inherited_locks)
