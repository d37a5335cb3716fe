"""The examples in the docstrings of the training loop, and in its page of the manual."""

import doctest
import importlib
import re

import pytest
import tiny  # noqa: F401  It keeps the examples on the CPU.
import torch
from launching import TESTS, torchrun, wait_for

MANUAL = (TESTS.parents[2] / "docs" / "torch.md").read_text("utf-8")


@pytest.mark.parametrize("name", ["_check", "_digest", "_loader", "_run", "_step", "_sum"])
def test_the_docstrings_are_true(name):
    module = importlib.import_module(f"samestep.torch.{name}")
    failed, attempted = doctest.testmod(module, extraglobs={"torch": torch})
    assert attempted > 0 and failed == 0


def test_the_manual_runs_from_top_to_bottom_on_two_ranks(tmp_path, monkeypatch):
    blocks = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
    (tmp_path / "manual.py").write_text("\n".join(blocks))
    monkeypatch.chdir(tmp_path)
    job = torchrun(2, "manual.py")
    output = wait_for(job)
    assert job.returncode == 0, output
    assert len(re.findall(r"^[0-9a-f]{64}$", output, re.MULTILINE)) == 2
