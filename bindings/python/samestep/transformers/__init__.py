"""transformers' `Trainer`, with the same weights on any number of ranks."""

from samestep.transformers._trainer import Trainer, TrainerMixin

__all__ = ["Trainer", "TrainerMixin"]
