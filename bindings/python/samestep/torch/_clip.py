"""Clipping by the global norm, with torch's arithmetic.

Under FSDP torch would add up the ranks' slices, whose ends depend on the number of ranks. Here one
parameter's gradient at a time is gathered instead, so the norm has the bits of an unsharded one.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import nn

from samestep._arguments import real
from samestep.errors import InvalidInputError
from samestep.torch._group import Group
from samestep.torch._model import is_dtensor

# Frozen: what torch adds to the norm before it divides.
_EPSILON = 1e-6


@torch.no_grad()
def clip_grad_norm(group: Group, model: nn.Module, max_norm: float) -> torch.Tensor:
    """Scales the gradients down to a norm of `max_norm` at most. Returns the norm before."""
    max_norm = real("max_norm", max_norm)
    if not max_norm >= 0:
        raise InvalidInputError(f"max_norm is {max_norm}, but must be 0 or more")
    gradients: list[Any] = [each.grad for each in model.parameters() if each.grad is not None]
    gradients = [each.values() if each.is_sparse else each for each in gradients]
    if not gradients:
        return torch.zeros((), device=group.device)
    if any(is_dtensor(each) for each in gradients):
        group.roll_call("clipping gradients")

    norms = []
    for gradient in gradients:
        whole = gradient.full_tensor() if is_dtensor(gradient) else gradient
        norms.append(torch.linalg.vector_norm(whole).to(group.device))
    norm: torch.Tensor = torch.linalg.vector_norm(torch.stack(norms))

    scale = torch.clamp(max_norm / (norm + _EPSILON), max=1.0)
    for gradient in gradients:
        own = gradient.to_local() if is_dtensor(gradient) else gradient
        own.mul_(scale.to(own.device))
    return norm
