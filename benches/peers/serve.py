"""Runs the benchmarks' Python peers.

Each line of input is a request in JSON. It names a job in the `JOBS` of a module beside this one,
`basics` by default, and holds that job's arguments:

    {"module": "basics", "job": "numpy_permutation", "seed": 7, "n": 50000000}

Each line of output holds the seconds that the job took, and a result for the Rust side to check:

    {"seconds": 5.53, "result": "<a SHA-1 digest>"}

With `"memory": true`, which needs Linux, the answer has a `peak` as `src/memory.rs` describes it.
"""

import importlib
import json
import sys
import time
from pathlib import Path
from typing import Any

import torch
from job import Job


def status_bytes(field: str) -> int:
    """A size from Linux's report on this process, whose lines are like `VmHWM:    1234 kB`."""
    _, rest = Path("/proc/self/status").read_text().split(field)
    return 1024 * int(rest.split()[0])


def run(job: Job, *, repeats: int) -> dict[str, Any]:
    """The mean seconds of `repeats` runs, and a summary of the last result.

    The result is freed on return, before the answer lets the Rust side start its next timing.
    """
    start = time.perf_counter()
    for _ in range(repeats):
        result = job.work()
    seconds = (time.perf_counter() - start) / repeats
    return {"seconds": seconds, "result": job.summarise(result)}


def run_for_memory(job: Job) -> dict[str, Any]:
    """One run, with its peak of memory."""
    # This makes Linux forget the peak so far.
    Path("/proc/self/clear_refs").write_text("5")
    before = status_bytes("VmRSS:")
    start = time.perf_counter()
    result = job.work()
    seconds = time.perf_counter() - start
    whole = status_bytes("VmHWM:")
    peak = {"whole": whole, "rise": whole - before}
    return {"seconds": seconds, "result": job.summarise(result), "peak": peak}


def main() -> None:
    # Ours runs on one thread too.
    torch.set_num_threads(1)
    print("ready", flush=True)

    for line in sys.stdin:
        request = json.loads(line)
        module = importlib.import_module(request.get("module", "basics"))
        job = module.JOBS[request["job"]](request)
        if request.get("memory"):
            answer = run_for_memory(job)
        else:
            answer = run(job, repeats=request.get("repeats", 1))
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
