"""Training with PyTorch. This is the only part of the package that imports torch."""

from samestep.torch._collator import Collator
from samestep.torch._isolation import check_isolation

__all__ = ["Collator", "check_isolation"]
