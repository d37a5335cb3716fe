"""Clipping by the global norm.

Where every rank has the whole gradient, this is torch's arithmetic. Under FSDP each has slices,
whose ends depend on the number of ranks, and so would any sum of floats over them. There the
squares are scaled by the largest, cut to 60 bits, and added as integers, which have no order.
"""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import nn

from samestep.errors import InvalidInputError
from samestep.torch._group import Group
from samestep.torch._model import is_dtensor

# Frozen: a square is kept as two digits of this many bits.
_DIGIT_BITS = 30

# Free: the elements that are squared at a time.
_CHUNK = 1 << 20

# Frozen: what torch adds to the norm before it divides.
_EPSILON = 1e-6


@torch.no_grad()
def clip_grad_norm(group: Group, model: nn.Module, max_norm: float) -> torch.Tensor:
    """Scales the gradients down to a norm of `max_norm` at most. Returns the norm before."""
    if not max_norm >= 0:
        raise InvalidInputError(f"max_norm is {max_norm}, but must be 0 or more")
    gradients: list[Any] = [each.grad for each in model.parameters() if each.grad is not None]
    slices = [each.to_local() for each in gradients if is_dtensor(each)]
    wholes = [
        each.values() if each.is_sparse else each for each in gradients if not is_dtensor(each)
    ]

    if slices:
        # Every rank has the wholes, so only one counts them.
        norm = _exact_norm(group, slices + wholes if group.rank == 0 else slices)
    else:
        norm = nn.utils.get_total_norm(wholes)

    scale = torch.clamp(max_norm / (norm + _EPSILON), max=1.0)
    for gradient in slices + wholes:
        gradient.mul_(scale.to(gradient.device))
    return norm


def _exact_norm(group: Group, tensors: list[torch.Tensor]) -> torch.Tensor:
    chunks = [
        chunk for each in tensors if each.numel() > 0 for chunk in each.reshape(-1).split(_CHUNK)
    ]
    peak = torch.zeros((), dtype=torch.float64, device=group.device)
    for chunk in chunks:
        peak = torch.maximum(peak, chunk.abs().max().to(peak))
    peaks = group.roll_call("clipping gradients", peak.item())
    largest = math.nan if any(math.isnan(each) for each in peaks) else max(peaks)
    if largest == 0 or not math.isfinite(largest):
        return torch.tensor(largest, device=group.device)

    # Scaling by a power of two is exact. It puts every square below one high digit's limit.
    _, exponent = math.frexp(largest)
    digits = torch.zeros(2, dtype=torch.int64, device=group.device)
    for chunk in chunks:
        squares = chunk.abs().double().mul_(2.0 ** (_DIGIT_BITS // 2 - exponent)).square_()
        high = squares.long().sum()
        low = squares.frac_().mul_(2.0**_DIGIT_BITS).long().sum()
        digits += torch.stack([high, low]).to(digits.device)

    answers = group.roll_call("clipping gradients", digits.tolist())
    total = sum((high << _DIGIT_BITS) + low for high, low in answers)
    norm = math.ldexp(math.sqrt(total), exponent - _DIGIT_BITS)
    return torch.tensor(norm, device=group.device)
