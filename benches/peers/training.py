"""Both sides of the row `py_step`, which take turns in one job of `training_rank.py`."""

import os
import socket
import subprocess
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path

from job import Job, Request

RANKS = 2


@cache
def ranks() -> list[subprocess.Popen[str]]:
    """They end when this process does, which closes their input."""
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        port = listener.getsockname()[1]
    launch = {
        "WORLD_SIZE": str(RANKS),
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    }
    return [
        subprocess.Popen(
            [sys.executable, Path(__file__).with_name("training_rank.py")],
            env={**os.environ, **launch, "RANK": str(rank)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        for rank in range(RANKS)
    ]


def take_step(side: str) -> list[float]:
    """Each rank's loss, once all have finished."""
    for rank in ranks():
        print(side, file=rank.stdin, flush=True)
    return [float(rank.stdout.readline()) for rank in ranks() if rank.stdout]


def step(request: Request) -> Job:
    return Job(work=lambda: take_step(request["side"]), summarise=list)


JOBS: dict[str, Callable[[Request], Job]] = {"step": step}
