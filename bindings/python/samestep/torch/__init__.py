"""Training with PyTorch, with the same weights on any number of ranks. Start with `Run`."""

from samestep.torch._check import Report
from samestep.torch._collator import Collator
from samestep.torch._digest import digest
from samestep.torch._group import RankError
from samestep.torch._isolation import check_isolation
from samestep.torch._loader import Loader
from samestep.torch._run import Run
from samestep.torch._step import Shard, Step
from samestep.torch._sum import sum_shards

__all__ = [
    "Collator",
    "Loader",
    "RankError",
    "Report",
    "Run",
    "Shard",
    "Step",
    "check_isolation",
    "digest",
    "sum_shards",
]
