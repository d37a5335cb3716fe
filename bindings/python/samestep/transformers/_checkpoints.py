"""The stock trainer's `checkpoint-N` folders, made to appear whole or not at all.

The stock code writes into train-state's draft, which then takes its name. Older checkpoints are
removed only after that.
"""

from __future__ import annotations

import contextlib
import functools
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from transformers.trainer import TRAINER_STATE_NAME

from samestep.errors import InvalidInputError
from samestep.torch import _seeding
from samestep.torch._folder import Checkpoint, Folder
from samestep.torch._group import Group, told
from samestep.torch._model import unwrap
from samestep.torch._states import load_optimizer
from samestep.transformers._alone import replaced

# Frozen: what comes before the step in a checkpoint's name, as in transformers.
_PREFIX = "checkpoint-"


class Checkpoints:
    """Those of one call of `train`. Every rank makes the same calls."""

    def __init__(
        self, trainer: Any, group: Group, path: str, settings: Mapping[str, object]
    ) -> None:
        self._trainer = trainer
        self._group = group
        self._path = path
        self._settings = settings
        self._limit = max(trainer.args.save_total_limit or 0, 0)
        # With a limit, each save names the older checkpoints that stay.
        self.folder = _folder(group, path, keep=1 if self._limit else None)
        self._start = 0
        self.saved_step: int | None = None

    def resume(self, asked: str | os.PathLike[str] | bool | None) -> Checkpoint | None:
        """The verified checkpoint that `resume_from_checkpoint` stands for, if any."""
        checkpoint = None
        if asked is True:
            checkpoint = self.folder.latest()
        elif asked:
            checkpoint = self._named(Path(asked).resolve())

        if checkpoint is not None:
            if checkpoint.settings.get("save_only_model") == "True":
                message = f"{checkpoint.path} has no optimiser, since save_only_model was set"
                raise told(InvalidInputError(f"cannot resume: {message}"))
            self.folder.compare(checkpoint, self._settings)
            self._start = checkpoint.step
        if self._trainer.args.save_strategy != "no":
            self.folder.check_writable()
        return checkpoint

    @contextlib.contextmanager
    def saving(self) -> Iterator[Path]:
        """A block in which the stock `_save_checkpoint` writes into the draft that is given."""
        trainer = self._trainer
        state = trainer.state
        if self.saved_step is None:
            self.folder.set_aside_after(self._start)

        best = state.best_global_step
        if best and (best == state.global_step or os.path.isdir(self._path_of(best))):
            state.best_model_checkpoint = self._path_of(best)
        settings = {**self._settings, "save_only_model": trainer.args.save_only_model}
        with self.folder.saving(state.global_step, settings) as draft:
            with (
                replaced(
                    trainer,
                    _get_output_dir=lambda trial: str(draft.path.parent),
                    _push_from_checkpoint=lambda folder: None,
                ),
                # The stock method would look for the best among the drafts, after a barrier at
                # which a rank that had failed would be missed.
                replaced(state, best_global_step=None),
            ):
                yield draft.path
            if self._group.rank == 0:
                state.save_to_json(str(draft.path / TRAINER_STATE_NAME))
                draft.spared += self._kept()

        self.saved_step = state.global_step
        if trainer.args.push_to_hub:
            trainer._push_from_checkpoint(self._path_of(state.global_step))

    def _kept(self) -> list[int]:
        """The older steps that stay: the best, and the newest others that fit in the limit."""
        state = self._trainer.state
        older = [step for step in reversed(self.folder.steps()) if step < state.global_step]
        best = [step for step in older if self._is_best(step)]
        others = [step for step in older if step not in best]
        return best + others[: max(self._limit - 1 - len(best), 0)]

    def _is_best(self, step: int) -> bool:
        # Not `best_global_step`, which may be an evaluation that no save came with.
        best = self._trainer.state.best_model_checkpoint
        return best is not None and Path(best).name == f"{_PREFIX}{step}"

    def _named(self, path: Path) -> Checkpoint:
        name = re.fullmatch(rf"{_PREFIX}(\d+)", path.name)
        if name is None:
            message = f"cannot resume from {path}: a checkpoint's name is {_PREFIX} and its step"
            raise told(InvalidInputError(message))
        return _folder(self._group, path.parent, keep=None).load(int(name[1]))

    def _path_of(self, step: int) -> str:
        return os.path.join(self._path, f"{_PREFIX}{step}")


@contextlib.contextmanager
def loading_weights(trainer: Any, checkpoint: str) -> Iterator[None]:
    """A block in which the stock trainer loads weights, to which this adds those that it misses.

    `save_pretrained` writes some models, such as Mixtral, in an older layout. The stock trainer
    does not convert that back, and `from_pretrained` does.
    """
    report = trainer._issue_warnings_after_load

    def complete(result: Any) -> None:
        model = unwrap(trainer.model)
        if result.missing_keys and result.unexpected_keys and hasattr(model, "from_pretrained"):
            with _seeding.preserved(), torch.device("cpu"):
                saved = type(model).from_pretrained(checkpoint, dtype=model.dtype)
            result = model.load_state_dict(saved.state_dict(), strict=False)
        report(result)

    with replaced(trainer, _issue_warnings_after_load=complete):
        yield


def loading_optimizer(trainer: Any) -> contextlib.AbstractContextManager[None]:
    """A block in which the stock trainer loads the optimiser's state, and that keeps its types."""
    wrapper = trainer.optimizer
    return replaced(wrapper, load_state_dict=functools.partial(load_optimizer, wrapper.optimizer))


def _folder(group: Group, path: str | Path, *, keep: int | None) -> Folder:
    return Folder(group, path, keep=keep, prefix=_PREFIX, digits=1)
