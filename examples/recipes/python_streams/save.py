"""Saves four generators in mid-stream, and the draws that Python makes next, for main.rs."""

import json
import random
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

here = Path(__file__).parent
rng = np.random.default_rng(1)
np.random.seed(2)
torch.manual_seed(3)
random.seed(4)

# Some earlier work. It leaves half a word in `rng`, and a spare normal in each of the others.
rng.integers(10, size=3)
np.random.randn(3)
torch.randn(3)
random.gauss(0, 1)

(here / "numpy.json").write_text(json.dumps(rng.bit_generator.state))
(here / "legacy.json").write_text(json.dumps(np.random.get_state(), default=np.ndarray.tolist))
(here / "torch.bin").write_bytes(torch.get_rng_state().numpy().tobytes())
(here / "random.json").write_text(json.dumps(random.getstate()))


def bits(reals: ArrayLike) -> NDArray[np.uint64]:
    return np.asarray(reals, dtype=np.float64).view(np.uint64)


p = [0.5, 0.3, 0.2]
deck = list(range(8))
draws = {
    "numpy": [rng.integers(0, 100, 4), bits(rng.random(4)), rng.choice(3, 4, p=p), rng.permutation(8)],
    "legacy": [
        np.random.randint(0, 100, 4),
        bits(np.random.rand(4)),
        np.random.choice(3, 4, p=p),
        np.random.permutation(8),
    ],
    "torch": [torch.randint(0, 100, (4,)), bits(torch.rand(4).tolist()), torch.randperm(8)],
    "random": [[random.randint(1, 6) for _ in range(4)], bits([random.random() for _ in range(4)]), deck],
    "torch_version": torch.__version__,
}
random.shuffle(deck)
(here / "next.json").write_text(json.dumps(draws, default=lambda array: array.tolist()))
