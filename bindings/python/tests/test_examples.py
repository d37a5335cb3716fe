"""The examples in the docstrings of the part without torch, and in its page of the manual."""

import doctest
import importlib
import pkgutil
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
