"""What a resumed run needs beside the stock checkpoint, to go on and log as an unbroken one."""

from __future__ import annotations

import dataclasses
import json
import time
from pathlib import Path
from typing import Any

from torch import nn
from transformers.trainer_callback import ExportableState

from samestep.errors import LaterVersionError, MismatchError
from samestep.torch._digest import fingerprint
from samestep.torch._model import unwrap
from samestep.transformers._alone import extend_metrics, plain_metrics, trl_metrics

# Frozen: the file's name in a checkpoint, and the version of what it holds.
FILE = "samestep_state.json"
_VERSION = 1

# The trainer's counters, which the stock checkpoint leaves out. The last is TRL's.
_COUNTERS = ("_total_loss_scalar", "_globalstep_last_logged", "_total_train_tokens")


@dataclasses.dataclass
class Progress:
    """Where a run is. `global_step` cannot tell, since a callback may end an epoch early."""

    epoch: int = 0
    done: int = 0
    """The epoch's steps that are done. After its last one, the epoch has yet to be ended."""
    grad_norm: float | None = None
    learning_rate: float | None = None
    earlier_seconds: float = 0.0
    """How long the run had trained before it was resumed."""


def write(
    folder: Path, trainer: Any, progress: Progress, loader: dict[str, Any], start_time: float
) -> None:
    seconds = progress.earlier_seconds + time.time() - start_time
    model = unwrap(trainer.model)
    trained = [name for name, each in model.named_parameters() if each.requires_grad]
    saved = {
        "version": _VERSION,
        "progress": {**dataclasses.asdict(progress), "earlier_seconds": seconds},
        "loader": loader,
        "unlogged_loss": trainer._tr_loss.item(),
        "counters": {name: getattr(trainer, name) for name in _COUNTERS if hasattr(trainer, name)},
        "metrics": plain_metrics(trl_metrics(trainer)),
        "callbacks": {name: each.state()["attributes"] for name, each in _stateful(trainer)},
        "weights": _fingerprints(model, trained),
    }
    (folder / FILE).write_text(json.dumps(saved, indent=1), "utf-8")


def read(folder: Path) -> dict[str, Any]:
    saved: dict[str, Any] = json.loads((folder / FILE).read_text("utf-8"))
    if saved["version"] > _VERSION:
        raise LaterVersionError(f"{folder / FILE} has the later version {saved['version']}")
    return saved


def restore(trainer: Any, saved: dict[str, Any]) -> None:
    """Call it once the stock trainer has set its counters to zero."""
    trainer._tr_loss.fill_(saved["unlogged_loss"])
    vars(trainer).update(saved["counters"])
    if metrics := trl_metrics(trainer):
        for values in metrics.values():
            values.clear()
        extend_metrics(metrics, saved["metrics"])
    # Early stopping's patience decides where a run ends.
    for name, callback in _stateful(trainer):
        vars(callback).update(saved["callbacks"].get(name, {}))


def check_weights(model: nn.Module, saved: dict[str, Any]) -> None:
    """The stock trainer only logs the weights that it could not load, and trains on."""
    found = _fingerprints(unwrap(model), list(saved["weights"]))
    if wrong := [name for name, value in saved["weights"].items() if found.get(name) != value]:
        raise MismatchError(
            f"{len(wrong)} trained parameters, the first {wrong[0]}, are not the saved run's after "
            "loading: the model or its dtype has changed, or its save_pretrained leaves them out"
        )


def _fingerprints(model: nn.Module, names: list[str]) -> dict[str, str]:
    parameters = dict(model.named_parameters())
    return {name: fingerprint(parameters[name])[:16] for name in names if name in parameters}


def _stateful(trainer: Any) -> list[tuple[str, Any]]:
    found = [
        each for each in trainer.callback_handler.callbacks if isinstance(each, ExportableState)
    ]
    return [(f"{place} {type(each).__name__}", each) for place, each in enumerate(found)]
