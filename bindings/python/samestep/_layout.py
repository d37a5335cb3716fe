"""Where each sequence lies in a packed batch."""

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from samestep import _native
from samestep._arguments import Int64s, Integers, integers, natural, natural_or_none
from samestep._recipe import brief
from samestep.errors import InvalidInputError, MismatchError


class Layout:
    """Where sequences of these lengths lie in a packed batch. Padding never counts as a sequence.

    Each sequence is padded to a multiple of `align`. The end is then padded to `pad_to` places, and
    to a multiple of `pad_to_multiple`.

    >>> layout = Layout([3, 2], align=4, pad_to=10)
    >>> layout.pack_values([1, 2, 3, 4, 5])
    array([1, 2, 3, 0, 4, 5, 0, 0, 0, 0])
    >>> layout.positions()
    array([0, 1, 2, 0, 0, 1, 0, 0, 0, 0])
    >>> layout.cu_seqlens_padded()
    array([ 0,  4, 10], dtype=int32)
    """

    def __init__(
        self,
        lengths: Integers,
        *,
        align: int = 1,
        pad_to: int | None = None,
        pad_to_multiple: int = 1,
    ) -> None:
        self._align = natural("align", align)
        self._inner = _native.Layout(
            integers("lengths", lengths),
            self._align,
            natural_or_none("pad_to", pad_to),
            natural("pad_to_multiple", pad_to_multiple),
        )

    @property
    def lengths(self) -> Int64s:
        """The real length of each sequence."""
        return self._inner.lengths()

    @property
    def starts(self) -> Int64s:
        """The place of each sequence's first token."""
        return self._inner.starts()

    @property
    def tokens(self) -> int:
        """The number of real tokens."""
        return self._inner.tokens()

    @property
    def total(self) -> int:
        """The number of places, padding included."""
        return self._inner.total()

    @property
    def max_seqlen(self) -> int:
        """The longest real length, to go with `cu_seqlens`."""
        return self._inner.max_seqlen()

    @property
    def max_seqlen_padded(self) -> int:
        """The longest length with its padding, to go with `cu_seqlens_padded`."""
        return self._inner.max_seqlen_padded()

    def cu_seqlens(self, *, slots: int | None = None) -> NDArray[np.int32]:
        """Running totals of the real lengths, from 0. The last is repeated to fill any `slots`."""
        return self._inner.cu_seqlens(False, natural_or_none("slots", slots)).view(np.int32)

    def cu_seqlens_padded(self, *, slots: int | None = None) -> NDArray[np.int32]:
        """Where each sequence starts, and then the total, for a kernel that knows no padding."""
        return self._inner.cu_seqlens(True, natural_or_none("slots", slots)).view(np.int32)

    def positions(self) -> Int64s:
        """Each token's position in its sequence; 0 on padding."""
        return self._inner.positions().astype(np.int64)

    def segment_ids(self) -> Int64s:
        """Each token's sequence, counted from 1; 0 on padding."""
        return self._inner.segment_ids().astype(np.int64)

    def loss_mask(self) -> NDArray[np.bool_]:
        """True where a token has a next token in its own sequence to predict."""
        return self._inner.loss_mask().view(np.bool_)

    def pack_values(self, values: ArrayLike, *, pad: Any = 0) -> NDArray[Any]:
        """Puts the sequences' values, given end to end, in their places, with `pad` elsewhere."""
        array = _one_for_each(values, self.tokens, "tokens")
        # numpy would wrap or round it, and so turn a label of -100 into a token.
        if array.dtype.kind in "biu" and not _holds(array.dtype, pad):
            raise InvalidInputError(f"the values' type {array.dtype} cannot hold the pad {pad!r}")
        packed = np.full((self.total, *array.shape[1:]), pad, array.dtype)
        packed[self._inner.segment_ids() > 0] = array
        return packed

    def sample_values(self, packed: ArrayLike) -> list[NDArray[Any]]:
        """Each sequence's values in `packed`, without the padding."""
        array = _one_for_each(packed, self.total, "places")
        starts = self.starts
        return [array[start:end] for start, end in zip(starts, starts + self.lengths, strict=True)]

    def zigzag(self, ranks: int, rank: int) -> Int64s:
        """The places that one of `ranks` context-parallel ranks holds. Align to `2 * ranks`.

        Each takes a chunk from the front of every sequence and its mirror image from the back, so
        all have the same work under a causal mask.

        >>> Layout([7], align=4).zigzag(2, 0)
        array([0, 1, 6, 7])
        """
        return self._inner.zigzag(natural("ranks", ranks), natural("rank", rank))

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Layout, align=self._align, pad_to=self.total), (self.lengths,)

    def __repr__(self) -> str:
        return f"Layout({brief(self.lengths)}, align={self._align}, pad_to={self.total})"


def _holds(dtype: np.dtype[Any], pad: object) -> bool:
    given = np.asarray(pad)
    return given.dtype.kind in "biuf" and np.array_equal(given.astype(dtype), given)


def _one_for_each(values: ArrayLike, count: int, what: str) -> NDArray[Any]:
    array = np.atleast_1d(np.asarray(values))
    if len(array) != count:
        raise MismatchError(f"there are {len(array)} values for {count} {what}")
    return array
