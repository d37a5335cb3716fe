"""What each module of peers is given, and gives."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

Request = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Job:
    """A request that has been prepared. Only `work` is timed."""

    work: Callable[[], Any]
    # Turns what `work` returns into JSON that is short enough to send.
    summarise: Callable[[Any], Any]


def digest(values: Any) -> str:
    """The SHA-1 of the values as little-endian 32-bit words, as `src/check.rs` computes it."""
    words = np.asarray(values).astype("<u4")
    return hashlib.sha1(words.tobytes()).hexdigest()
