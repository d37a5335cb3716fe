"""The `seq-pack` command that the wheel installs."""

import json
import os
import signal
import subprocess
import sysconfig
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import samestep as ss

COMMAND = Path(sysconfig.get_path("scripts")) / "seq-pack"
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
# Only a command that hangs takes this long.
PATIENCE_SECONDS = 120


def run(*arguments, lengths=()):
    text = "".join(f"{length}\n" for length in lengths)
    return subprocess.run([COMMAND, *arguments], input=text, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("capacity", "oversize"), [(2048, "error"), (509, "cut"), (100, "truncate"), (3, "drop")]
)
def test_a_summary_prints_as_the_report(capacity, oversize):
    lengths = ss.Key(1).integers(5000, high=40) ** 2
    done = run("-", f"--capacity={capacity}", f"--oversize={oversize}", lengths=lengths)
    what_was_read, report = done.stdout.split("\n", 1)
    assert what_was_read.startswith("read ") and done.returncode == 0
    assert report == f"{ss.pack_lengths(lengths, capacity, oversize=oversize).summary}\n"


def test_it_packs_a_parquet_file_whose_name_is_not_utf8(tmp_path):
    lengths = [7, 2, 5, 3, 3]
    path = tmp_path / os.fsdecode(b"tokens-\xff.parquet")
    with path.open("wb") as file:
        pq.write_table(pa.table({"input_ids": [[1] * length for length in lengths]}), file)

    done = run(path, "--capacity=10", "--output=-", "--json")
    packing = ss.pack_lengths(lengths, 10)
    assert list(map(json.loads, done.stdout.splitlines())) == [rows.tolist() for rows in packing]
    figures = json.loads(done.stderr)
    assert figures == {name: getattr(packing.summary, name) for name in figures}


def test_the_status_says_what_happened():
    version = run("--version")
    assert (version.returncode, version.stdout) == (0, f"seq-pack {ss.__version__}\n")
    bad_input = run("-", "--capacity=10", lengths=[12])
    assert bad_input.returncode == 1 and bad_input.stderr.startswith("error: ")
    wrong_call = run("--no-such-flag")
    assert wrong_call.returncode == 2 and "Usage: seq-pack" in wrong_call.stderr


def test_a_closed_pipe_is_no_failure():
    with subprocess.Popen([COMMAND, "-", "--capacity=10", "--output=-"], **PIPES) as process:
        process.stdout.close()
        _, errors = process.communicate(b"7\n" * 100_000, PATIENCE_SECONDS)
    assert (process.returncode, errors) == (0, b"")


@pytest.mark.parametrize(
    ("inherited", "status"), [(signal.SIG_DFL, -signal.SIGINT), (signal.SIG_IGN, 0)]
)
def test_ctrl_c_ends_it_at_once_unless_it_is_ignored(inherited, status, tmp_path):
    plan = tmp_path / "plan.jsonl"
    with subprocess.Popen(
        [COMMAND, "-", "--capacity=10", "--output", plan],
        preexec_fn=lambda: signal.signal(signal.SIGINT, inherited),
        **PIPES,
    ) as process:
        # This is more than a pipe holds, so once it is written the command is reading in Rust.
        process.stdin.write(b"7\n" * 1_000_000)
        process.stdin.flush()
        process.send_signal(signal.SIGINT)
        if inherited == signal.SIG_IGN:
            process.stdin.close()
        assert process.wait(PATIENCE_SECONDS) == status
        assert process.stderr.read() == b""
    assert list(tmp_path.iterdir()) == ([plan] if status == 0 else [])
