"""The exceptions: one for each kind of error in the Rust crates, with the same messages.

Each is an `Error`, and also the `ValueError` or `TypeError` that Python itself would raise.

>>> import samestep as ss
>>> try:
...     ss.pack_lengths([3, 12], 10)
... except ss.TooLongError as error:
...     print(error)
row 1 has 12 tokens, over the capacity of 10
"""

__all__ = [
    "DamagedError",
    "Error",
    "InvalidInputError",
    "LaterVersionError",
    "LaunchError",
    "MismatchError",
    "NotSavedStateError",
    "TooFewRowsError",
    "TooLargeError",
    "TooLongError",
    "WrongTypeError",
]


class Error(Exception):
    """Any of this package's own exceptions."""


class WrongTypeError(Error, TypeError):
    """An argument is of the wrong type, such as lengths that are floats."""


class InvalidInputError(Error, ValueError):
    """An argument makes no sense, such as zero shards or a negative length."""


class TooLargeError(Error, ValueError):
    """A size is over a documented limit, or does not fit in memory."""


class TooLongError(Error, ValueError):
    """A sequence is longer than the capacity or the budget."""


class TooFewRowsError(Error, ValueError):
    """There are too few rows for the number of parts asked for."""


class MismatchError(Error, ValueError):
    """Things that must agree do not, such as a cursor and a sampler with other settings."""


class NotSavedStateError(Error, ValueError):
    """The bytes are not saved state, or are that of another type."""


class DamagedError(Error, ValueError):
    """Saved state is cut short, fails its checksum, or holds impossible values."""


class LaterVersionError(Error, ValueError):
    """Saved state comes from a later release."""


class LaunchError(Error, ValueError):
    """The launcher's variables are incomplete or contradictory."""
