"""Parameters that a loss depends on, but that are not in the model that `backward` was given.

Their gradients are not added over the ranks. That does no harm if they are never used, as with a
GAN's other half. So they are only marked, and an optimiser that is about to use one is stopped.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Iterable
from typing import Any

import torch
from torch import nn
from torch.optim.optimizer import register_optimizer_step_pre_hook

from samestep.errors import InvalidInputError

# The attribute that marks a gradient as one rank's own.
_MARK = "_samestep_not_summed"

_known: weakref.WeakKeyDictionary[nn.Module, set[nn.Parameter]] = weakref.WeakKeyDictionary()


def find(model: nn.Module, loss: torch.Tensor) -> set[nn.Parameter]:
    """Walks the loss's graph, which takes too long for every step."""
    found = set()
    seen = set()
    waiting = [loss.grad_fn]
    while waiting:
        node = waiting.pop()
        if node is None or node in seen:
            continue
        seen.add(node)
        waiting.extend(following for following, _ in node.next_functions)
        if isinstance(leaf := getattr(node, "variable", None), nn.Parameter):
            found.add(leaf)
    return found - set(model.parameters())


def remember(model: nn.Module, loss: torch.Tensor) -> None:
    _known.setdefault(model, set()).update(find(model, loss))


def mark_gradients(model: nn.Module) -> None:
    """Marks the gradients of the outsiders that have been remembered for the model."""
    for parameter in _known.get(model, ()):
        if parameter.grad is not None:
            vars(parameter.grad)[_MARK] = True
            _watch_optimisers()


def describe(parameters: Iterable[nn.Parameter]) -> str:
    shapes = sorted(tuple(each.shape) for each in parameters)
    return (
        f"the loss depends on parameters outside the model, such as one of shape {shapes[0]}, "
        "whose gradients are not added over the ranks; give step.backward one module that holds "
        "them all, such as a ModuleList"
    )


@functools.cache
def _watch_optimisers() -> None:
    register_optimizer_step_pre_hook(_refuse_marked)


def _refuse_marked(optimizer: torch.optim.Optimizer, *_: Any) -> None:
    parameters = (each for group in optimizer.param_groups for each in group["params"])
    if marked := [each for each in parameters if hasattr(each.grad, _MARK)]:
        raise InvalidInputError(describe(marked))
