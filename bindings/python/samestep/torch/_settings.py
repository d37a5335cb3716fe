"""The settings of torch, and the facts about the machine, on which a result's last bits depend."""

from __future__ import annotations

import contextlib
import os
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import torch

import samestep
from samestep.errors import MismatchError
from samestep.torch._group import Group, told


def configure(*, threads: int, deterministic: bool) -> None:
    """Sets torch's thread count, which launchers choose by the rank count, and its kernels."""
    torch.set_num_threads(threads)
    if deterministic:
        # cuBLAS reads this when it is first used.
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.use_deterministic_algorithms(True)
        torch.backends.cudnn.benchmark = False


@contextlib.contextmanager
def new_memory_unfilled() -> Iterator[None]:
    """Deterministic torch fills all new memory with NaN, which costs a step about 3%."""
    settings: Any = torch.utils.deterministic
    before = settings.fill_uninitialized_memory
    settings.fill_uninitialized_memory = False
    try:
        yield
    finally:
        settings.fill_uninitialized_memory = before


def environment(device: torch.device) -> dict[str, str]:
    """What can change the last bits of a result, but is no reason to refuse a run."""
    found = {
        "samestep": samestep.__version__,
        "torch": str(torch.__version__),
        "CPU capability": torch.backends.cpu.get_cpu_capability(),
        "device": device.type,
    }
    if device.type == "cuda":
        found["device"] = torch.cuda.get_device_name(device)
        found["cuDNN"] = str(torch.backends.cudnn.version())  # type: ignore[no-untyped-call]
    return found


def differences(first: Mapping[str, Any], second: Mapping[str, Any], here: str, there: str) -> str:
    """Such as "seed is 1 in this run but 0 in the checkpoint". Empty if there are none."""
    found = []
    for name in {**first, **second}:
        if first.get(name) != second.get(name):
            mine = first.get(name, "not set")
            theirs = second.get(name, "not set")
            found.append(f"{name} is {mine} {here} but {theirs} {there}")
    return "; ".join(found)


def agree(group: Group, settings: Mapping[str, Any]) -> None:
    """Refuses ranks whose settings differ, and warns of ranks whose machines do."""
    answers = group.roll_call("starting a run", [dict(settings), environment(group.device)])
    for rank, (theirs, _) in enumerate(answers):
        if difference := differences(answers[0][0], theirs, "on rank 0", f"on rank {rank}"):
            raise told(MismatchError(difference))
    for rank, (_, theirs) in enumerate(answers):
        if difference := differences(answers[0][1], theirs, "on rank 0", f"on rank {rank}"):
            warn(group, f"{difference}, so the weights may depend on the number of ranks")
            break


def warn(group: Group, message: str) -> None:
    """Warns once for the whole job."""
    if group.rank == 0:
        warnings.warn(message, stacklevel=3)
