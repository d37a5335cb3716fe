"""Starts real jobs on this machine's loopback, and collects what their ranks report.

Importing torch takes seconds in every process, so one job runs many cases. A script in `jobs` calls
`run_cases`, and a test reads each case's outcome on every rank from the `Job` that `launch` gives.
"""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path

TESTS = Path(__file__).parent

# Far more than any job needs, even on a busy machine. It only ends one that hangs.
TIMEOUT = 900

# The user's choice of GPUs, if there is one, from before `conftest.py` hides them all.
VISIBLE_GPUS = os.getenv("CUDA_VISIBLE_DEVICES")


@dataclass
class Job:
    """A job that has ended."""

    returncode: int
    output: str
    outcomes: list[dict]

    def each(self, case):
        """What the case returned on each rank."""
        for outcomes in self.outcomes:
            assert case in outcomes, f"{case} did not end:\n{self.output[-6000:]}"
            assert "raised" not in outcomes[case], outcomes[case]["raised"]
        return [outcomes[case]["returned"] for outcomes in self.outcomes]

    def one(self, case):
        """What the case returned, which has to be the same on every rank."""
        first, *others = self.each(case)
        assert all(other == first for other in others), [first, *others]
        return first


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def start(command, **variables):
    """Starts a process as a user's shell would: with no thread count, and no GPU to find."""
    environment = {name: value for name, value in os.environ.items() if "NUM_THREADS" not in name}
    paths = [str(TESTS), *map(os.path.abspath, filter(None, [os.getenv("PYTHONPATH")]))]
    environment.update(
        GLOO_SOCKET_IFNAME="lo",
        CUDA_VISIBLE_DEVICES="",
        HF_HUB_OFFLINE="1",
        PYTHONPATH=os.pathsep.join(paths),
    )
    environment.update(variables)
    return subprocess.Popen(
        [sys.executable, *map(str, command)],
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def torchrun(ranks, script, *arguments, **variables):
    """Starts a script under torchrun."""
    options = f"--nnodes 1 --nproc-per-node {ranks} --master-addr 127.0.0.1 --local-addr 127.0.0.1"
    port = ["--master-port", free_port()]
    command = ["-m", "torch.distributed.run", *options.split(), *port, script, *arguments]
    return start(command, **variables)


def wait_for(process):
    """Its output, once it has ended."""
    try:
        return process.communicate(timeout=TIMEOUT)[0]
    except subprocess.TimeoutExpired:
        # torchrun passes this on to its ranks, and kills those that do not end.
        process.send_signal(signal.SIGINT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(60)
        process.kill()
        raise AssertionError(f"the job hung:\n{process.communicate()[0][-6000:]}") from None


def launch(script, ranks, folder, *arguments, **variables):
    """Runs `jobs/SCRIPT FOLDER ARGUMENTS...` under torchrun."""
    folder.mkdir(parents=True, exist_ok=True)
    process = torchrun(ranks, TESTS / "jobs" / script, folder, *arguments, **variables)
    output = wait_for(process)
    files = [_outcomes_file(folder, rank) for rank in range(ranks)]
    outcomes = [json.loads(file.read_text()) if file.exists() else {} for file in files]
    return Job(process.returncode, output, outcomes)


def run_cases(cases):
    """In a job: calls each function of a dict with a folder of its own, and records the outcome."""
    folder = Path(sys.argv[1])
    outcomes = {}
    for name, case in cases.items():
        try:
            outcomes[name] = {"returned": case(folder / name)}
        except Exception:
            outcomes[name] = {"raised": traceback.format_exc()}
            traceback.print_exc()
        # After each, since the job may be about to be killed.
        _outcomes_file(folder, os.environ["RANK"]).write_text(json.dumps(outcomes))


def raised(function, *arguments, **options):
    """In a job: the type and the message of what a call raises, or None."""
    try:
        function(*arguments, **options)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


def _outcomes_file(folder, rank):
    return folder / f"outcomes-{rank}.json"
