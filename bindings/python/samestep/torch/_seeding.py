"""Sets the global random generators from a key: torch's, numpy's, `random`'s and the device's.

`torch.manual_seed` keeps only 32 bits on the CPU, so among the million seeds of a long run many
would come twice. It also takes 600 µs. The generator's whole state is written instead.
"""

from __future__ import annotations

import contextlib
import random
from collections.abc import Iterator

import numpy as np
import torch

from samestep import Key

CPU = torch.device("cpu")

# The state of torch's CPU generator, as 64-bit words: the seed, the Mersenne Twister's counters,
# its 624 words, and the normal values that it has put by. A new one has none, and twists first.
_NEW_STATE = torch.Generator().get_state().numpy().view(np.int64)
_TWISTER = slice(3, 3 + 624)

# Frozen: which of a key's 32-bit words seed what.
_TORCH_WORDS = slice(0, 624)
_NUMPY_WORDS = slice(624, 632)
_RANDOM_WORDS = slice(632, 640)
_DEVICE_WORDS = slice(640, 642)
_WORDS = 642


def seed(key: Key, device: torch.device = CPU) -> None:
    """Makes all that the global generators give from now on follow from `key`."""
    words = key.integers(_WORDS, low=0, high=1 << 32, dtype="uint32")
    short_seed = int.from_bytes(words[_DEVICE_WORDS].tobytes(), "little") >> 1

    state = _NEW_STATE.copy()
    state[0] = short_seed  # Only `torch.initial_seed` reads it.
    state[_TWISTER] = words[_TORCH_WORDS]
    torch.set_rng_state(torch.from_numpy(state.view(np.uint8)))
    np.random.seed(words[_NUMPY_WORDS])
    random.seed(int.from_bytes(words[_RANDOM_WORDS].tobytes(), "little"))
    if device.type != "cpu":
        torch.get_device_module(device).manual_seed(short_seed)


class Generators:
    """The present state of the global generators."""

    def __init__(self, device: torch.device = CPU) -> None:
        self._torch = torch.get_rng_state()
        self._numpy = np.random.get_state(legacy=False)
        self._random = random.getstate()
        self._module = None if device.type == "cpu" else torch.get_device_module(device)
        self._device = self._module.get_rng_state() if self._module else None

    def restore(self) -> None:
        torch.set_rng_state(self._torch)
        np.random.set_state(self._numpy)
        random.setstate(self._random)
        if self._module:
            self._module.set_rng_state(self._device)


@contextlib.contextmanager
def preserved(device: torch.device = CPU) -> Iterator[None]:
    """Leaves the generators as the block found them."""
    before = Generators(device)
    try:
        yield
    finally:
        before.restore()


@contextlib.contextmanager
def seeded(key: Key, device: torch.device = CPU) -> Iterator[None]:
    """Seeds the generators for a block, and then puts them back."""
    with preserved(device):
        seed(key, device)
        yield
