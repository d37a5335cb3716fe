"""The examples in the docstrings of the part without torch, and in its page of the manual."""

import doctest
import importlib
import pkgutil
import re
from pathlib import Path

import pytest

import samestep

MANUAL = Path(__file__).parents[3] / "docs" / "python.md"
PRIVATE_MODULES = [
    module.name
    for module in pkgutil.iter_modules(samestep.__path__, "samestep.")
    if module.name.startswith("samestep._") and not module.ispkg
]


@pytest.mark.parametrize("name", ["samestep", "samestep.errors", *PRIVATE_MODULES])
def test_the_docstrings_are_true(name):
    assert doctest.testmod(importlib.import_module(name)).failed == 0


def test_the_manual_runs_from_top_to_bottom():
    blocks = re.findall(r"```python\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL)
    assert len(blocks) > 5
    names = {}
    for block in blocks:
        exec(block, names)


def test_the_manual_names_every_export():
    manual = MANUAL.read_text("utf-8")
    assert [name for name in samestep.__all__ if not re.search(rf"[`.]{name}\b", manual)] == []
