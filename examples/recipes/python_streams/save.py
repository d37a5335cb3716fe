"""Saves four generators in mid-stream, and the draws that Python makes next, for main.rs.

Each generator does some work before it is saved, so that its state is more than a seed: it holds
half of a 64-bit word, or the spare of a pair of normals.
"""

import json
import random
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

HERE: Path = Path(__file__).parent

COUNT: int = 4
DECK: int = 8
PROBABILITIES: list[float] = [0.5, 0.3, 0.2]


def bits(reals: ArrayLike) -> NDArray[np.uint64]:
    """The bits of each real, which cross JSON exactly."""
    return np.asarray(reals, dtype=np.float64).view(np.uint64)


def write_json(name: str, value: object) -> None:
    """Writes a file beside this one, with arrays and tensors as lists."""
    text = json.dumps(value, default=lambda array: array.tolist())
    (HERE / name).write_text(text)


def continue_numpy() -> list[object]:
    """Saves a `np.random.default_rng`, and returns what it draws next."""
    rng = np.random.default_rng(1)
    rng.integers(10, size=3)
    write_json("numpy.json", rng.bit_generator.state)

    integers = rng.integers(0, 100, COUNT)
    reals = bits(rng.random(COUNT))
    choices = rng.choice(len(PROBABILITIES), COUNT, p=PROBABILITIES)
    deck = rng.permutation(DECK)
    return [integers, reals, choices, deck]


def continue_legacy() -> list[object]:
    """Saves numpy's global generator, and returns what it draws next."""
    np.random.seed(2)
    np.random.randn(3)
    write_json("legacy.json", np.random.get_state())

    integers = np.random.randint(0, 100, COUNT)
    reals = bits(np.random.rand(COUNT))
    choices = np.random.choice(len(PROBABILITIES), COUNT, p=PROBABILITIES)
    deck = np.random.permutation(DECK)
    return [integers, reals, choices, deck]


def continue_torch() -> list[object]:
    """Saves torch's CPU generator, and returns what it draws next."""
    torch.manual_seed(3)
    torch.randn(3)
    (HERE / "torch.bin").write_bytes(torch.get_rng_state().numpy().tobytes())

    integers = torch.randint(0, 100, (COUNT,))
    reals = bits(torch.rand(COUNT).tolist())
    deck = torch.randperm(DECK)
    return [integers, reals, deck]


def continue_random() -> list[object]:
    """Saves the `random` module's generator, and returns what it draws next."""
    random.seed(4)
    random.gauss(0, 1)
    write_json("random.json", random.getstate())

    dice = [random.randint(1, 6) for _ in range(COUNT)]
    reals = bits([random.random() for _ in range(COUNT)])
    deck = list(range(DECK))
    random.shuffle(deck)
    return [dice, reals, deck]


def main() -> None:
    draws = {
        "numpy": continue_numpy(),
        "legacy": continue_legacy(),
        "torch": continue_torch(),
        "random": continue_random(),
        "torch_version": torch.__version__,
    }
    write_json("next.json", draws)


if __name__ == "__main__":
    main()
