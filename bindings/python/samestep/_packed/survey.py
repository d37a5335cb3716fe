"""What a dataset's columns mean: which have a value for each token, and which tokens are real.

Lengths come from Arrow's offsets. Values are read only from a padding mask and from position ids.
Only the rows that the user sees count, so a bad row that was filtered out does no harm.
"""

from __future__ import annotations

import warnings
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from samestep._packed.source import Batches, Integers, item_type, list_lengths, plain
from samestep.errors import InvalidInputError, WrongTypeError

# Lists of these names decide what a model is trained on, so one that fails to match the tokens is
# a fault in the data and not a column of another kind.
ALWAYS_PER_TOKEN = ("labels", "completion_mask", "assistant_masks", "position_ids")

ALREADY_PACKED = "if the dataset is packed already, pack the one that it was made from"


@dataclass(frozen=True, kw_only=True)
class RealTokens:
    """Where the real tokens of each row that the user sees lie in its stored list."""

    lengths: Integers
    # The place of the first one.
    starts: Integers
    # Whether there is padding between some of them.
    has_gaps: NDArray[np.bool_]


class Survey:
    """Looks through the stored `rows`, whose tokens are in `column`."""

    def __init__(self, batches: Batches, rows: Integers, column: str) -> None:
        _check_names(batches.schema, column)
        self.batches = batches
        self.rows = rows
        self.column = column
        # With any padding.
        self.widths = batches.lengths(column)[rows]
        if (self.widths < 0).any():
            raise InvalidInputError(
                f"row {np.argmax(self.widths < 0)} has a null for its {column!r}: filter it out"
            )

    def per_token(self, mask: str | None, per_sequence: Collection[str]) -> tuple[str, ...]:
        """The columns that have a value for each token of every row."""
        schema = self.batches.schema
        for name in per_sequence:
            _check_exists(schema, name, "per_sequence")
            if name in (self.column, mask):
                raise InvalidInputError(
                    f"{name!r} holds the tokens or their mask, so it is per token"
                )
        if mask is not None:
            _check_mask(schema, mask)

        names = []
        for field in schema:
            if field.name in per_sequence or item_type(field.type) is None:
                continue
            if field.name == self.column or self._matches(field.name, is_mask=field.name == mask):
                names.append(field.name)
        return tuple(names)

    def _matches(self, name: str, *, is_mask: bool) -> bool:
        """Whether the lists of a column are all as long as the tokens."""
        lengths = self.batches.lengths(name)[self.rows]
        differs = np.maximum(lengths, 0) != self.widths
        if not differs.any():
            return True

        row = np.argmax(differs)
        found = "a null" if lengths[row] < 0 else f"{lengths[row]} values"
        fault = f"row {row} has {self.widths[row]} tokens, but {found} in {name!r}"
        if is_mask:
            raise InvalidInputError(
                f"{fault}: mend the row, or pass mask=None if that is no padding mask"
            )
        if name in ALWAYS_PER_TOKEN:
            raise InvalidInputError(
                f"{fault}: mend the row, or pass per_sequence=[{name!r}] if the column does not "
                "have a value for each token"
            )
        # A short list, of tags say, matches a few rows by chance. Most rows are no chance. Nulls
        # have no say: joining a dataset that lacks the column may give any number of them.
        is_list = lengths >= 0
        if 2 * np.count_nonzero(differs[is_list]) < np.count_nonzero(self.widths[is_list]):
            warnings.warn(
                f"{fault}, though most of its lists match. So the column is not joined, and gets "
                f"an entry for each sequence: mend the row, or pass per_sequence=[{name!r}]",
                stacklevel=4,
            )
        return False

    def real_tokens(self, mask: str | None, positions: str | None) -> RealTokens:
        """Reads the mask, and refuses null tokens and rows that hold several sequences."""
        arrays = self.batches.arrays(self.column)
        if any(plain(array).values.null_count > 0 for array in arrays):
            self._check_no_null_tokens()
        if positions is not None:
            self._check_positions(positions, mask)

        if mask is None:
            starts = np.zeros_like(self.widths)
            return RealTokens(lengths=self.widths, starts=starts, has_gaps=starts != 0)
        return self._read_mask(mask)

    def _read_mask(self, mask: str) -> RealTokens:
        lengths = np.zeros(self.batches.bounds[-1], np.int64)
        starts = np.zeros_like(lengths)
        stops = np.zeros_like(lengths)
        for part in self._parts([mask]):
            marks = part.values(mask)
            is_real = marks == 1
            if is_real.all():
                lengths[part.rows] = stops[part.rows] = np.diff(part.bounds)
                continue

            is_unknown = ~is_real & (marks != 0)
            if is_unknown.any():
                mark = marks[np.argmax(is_unknown)]
                raise InvalidInputError(
                    f"row {self._first_row(part, is_unknown)} has {mark} in {mask!r}, where only 0 "
                    f"and 1 belong: {ALREADY_PACKED}"
                )

            places = np.flatnonzero(is_real)
            # The real tokens before each row, and then all of them.
            before = np.searchsorted(places, part.bounds)
            counts = np.diff(before)
            filled = np.flatnonzero(counts)
            lengths[part.rows] = counts
            starts[part.rows[filled]] = places[before[filled]] - part.bounds[filled]
            stops[part.rows[filled]] = places[before[filled + 1] - 1] + 1 - part.bounds[filled]

        has_gaps = stops - starts != lengths
        return RealTokens(
            lengths=lengths[self.rows], starts=starts[self.rows], has_gaps=has_gaps[self.rows]
        )

    def _check_no_null_tokens(self) -> None:
        for part in self._parts([self.column]):
            is_null = np.asarray(plain(part.batch[self.column]).flatten().is_null())
            if is_null.any():
                row = self._first_row(part, is_null)
                raise InvalidInputError(f"row {row} has a null among its {self.column!r}")

    def _check_positions(self, positions: str, mask: str | None) -> None:
        """Positions are numbered afresh, which would join sequences that they now keep apart."""
        for part in self._parts([positions] if mask is None else [positions, mask]):
            values = part.values(positions)
            places = np.arange(len(values)) if mask is None else np.flatnonzero(part.values(mask))
            jumps = np.flatnonzero(np.diff(values[places].astype(np.int64)) <= 0)

            row_before = np.searchsorted(part.bounds, places[jumps], side="right")
            row_after = np.searchsorted(part.bounds, places[jumps + 1], side="right")
            restarts = np.zeros(len(values), bool)
            restarts[places[jumps[row_before == row_after]]] = True
            if restarts.any():
                raise InvalidInputError(
                    f"the {positions!r} of row {self._first_row(part, restarts)} start again "
                    f"within it: {ALREADY_PACKED}; otherwise remove the column"
                )

    def _parts(self, names: list[str]) -> Iterator[_Part]:
        """The rows that the user sees, a batch at a time and in stored order."""
        is_seen = np.zeros(self.batches.bounds[-1], bool)
        is_seen[self.rows] = True
        for first, whole in zip(self.batches.bounds, self.batches.batches, strict=False):
            seen = np.flatnonzero(is_seen[first : first + len(whole)])
            if len(seen) == 0:
                continue
            batch = whole.select(names)
            if len(seen) < len(batch):
                batch = batch.take(seen)
            widths = np.maximum(list_lengths(batch.column(0)), 0)
            bounds = np.concatenate([[0], np.cumsum(widths, dtype=np.int64)])
            yield _Part(batch=batch, rows=first + seen, bounds=bounds)

    def _first_row(self, part: _Part, is_faulty: NDArray[np.bool_]) -> int:
        """The user's number for the row of a part's first faulty place."""
        index = np.searchsorted(part.bounds, np.argmax(is_faulty), side="right") - 1
        return int(np.argmax(self.rows == part.rows[index]))


@dataclass(frozen=True, kw_only=True)
class _Part:
    """Some stored rows of columns that have a value for each token."""

    batch: pa.RecordBatch
    rows: Integers
    # Where each row starts among the values, and then where the last one ends.
    bounds: Integers

    def values(self, name: str) -> NDArray[Any]:
        return np.asarray(plain(self.batch[name]).flatten())


def _check_names(schema: pa.Schema, column: str) -> None:
    if len(set(schema.names)) < len(schema.names):
        raise InvalidInputError(f"some of the columns {schema.names} have the same name")
    if "seq_lengths" in schema.names:
        raise InvalidInputError(
            f"the dataset has a column 'seq_lengths', which pack writes: {ALREADY_PACKED}; "
            "otherwise rename the column"
        )
    _check_exists(schema, column, "column")
    kind = schema.field(column).type
    items = item_type(kind)
    if items is None or item_type(items) is not None:
        raise WrongTypeError(f"each row of {column!r} must be one list of tokens, not {kind}")


def _check_exists(schema: pa.Schema, name: str, option: str) -> None:
    if name not in schema.names:
        raise InvalidInputError(f"{option}= names {name!r}, but the columns are {schema.names}")


def _check_mask(schema: pa.Schema, mask: str) -> None:
    _check_exists(schema, mask, "mask")
    kind = schema.field(mask).type
    items = item_type(kind)
    if items is None or not (pa.types.is_primitive(items) or pa.types.is_null(items)):
        raise WrongTypeError(
            f"each row of {mask!r} must be a list of 0s and 1s, not {kind}: pass mask=None if that "
            "is no padding mask"
        )
