"""Gathers the values of pieces from a table's columns.

Arrow's `take` joins a column's chunks first, which copies a memory-mapped table and overflows at
2^31 values. So pieces are sliced from their own chunks, and only the slices are joined. Numbers
are sliced as numpy arrays over Arrow's memory, which is several times as fast.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from samestep._packed.plan import Plan
from samestep._packed.source import Batches, item_type, list_starts, plain

# Each piece is its batch, its row there, and the start and the stop of its places in that row.
Pieces = list[list[int]]


class Reader:
    """Reads runs of a plan's pieces."""

    def __init__(
        self, batches: Batches, plan: Plan, *, per_token: Collection[str], mask: str | None
    ) -> None:
        self.pieces = np.column_stack([*batches.locate(plan.rows), plan.starts, plan.stops])
        self.lengths = plan.lengths
        self.columns = {
            field.name: _Column(batches, field, per_token=field.name in per_token)
            for field in batches.schema
        }
        # A piece's range leaves out the padding on either side, so the mask is needed again only
        # for padding between real tokens.
        has_gaps = (plan.stops - plan.starts != plan.lengths).any()
        self.gaps = self.columns[mask] if mask is not None and has_gaps else None
        self.positions = positions_column(batches.schema, per_token)

    def read(self, first: int, last: int) -> dict[str, Any]:
        """Each column's values in the pieces `first..last`: in numpy if numbers, else in Arrow."""
        pieces = self.pieces[first:last].tolist()
        values = {name: column.gather(pieces) for name, column in self.columns.items()}

        if self.gaps is not None:
            real = np.flatnonzero(np.asarray(self.gaps.gather(pieces)))
            for name, column in self.columns.items():
                if column.per_token:
                    values[name] = values[name].take(real)

        if self.positions is not None:
            # Those of a cut or padded row do not start at 0, and would not mark its start.
            dtype = self.columns[self.positions].type.to_pandas_dtype()
            ramps = [np.arange(length, dtype=dtype) for length in self.lengths[first:last]]
            values[self.positions] = np.concatenate(ramps)
        return values

    def read_numpy(self, first: int, last: int) -> dict[str, NDArray[Any]]:
        """The same, all in numpy."""
        values = self.read(first, last)
        for name, array in values.items():
            if not isinstance(array, np.ndarray):
                values[name] = _to_numpy(array)
        return values


def positions_column(schema: pa.Schema, per_token: Collection[str]) -> str | None:
    """The column that numbers each sequence's tokens, if there is one."""
    name = "position_ids"
    if name in per_token and pa.types.is_integer(item_type(schema.field(name).type)):
        return name
    return None


class _Column:
    """One column's values, batch by batch. Those of a per-token column are its lists' items."""

    def __init__(self, batches: Batches, field: pa.Field, *, per_token: bool) -> None:
        self.per_token = per_token
        self.type: pa.DataType = field.type
        self.chunks = batches.arrays(field.name)
        if per_token:
            lists = [plain(array) for array in self.chunks]
            self.type = item_type(field.type)
            self.starts = [list_starts(array) for array in lists]
            self.chunks = [array.values for array in lists]

        self.join = pa.concat_arrays
        if _is_number(self.type) and all(chunk.null_count == 0 for chunk in self.chunks):
            self.chunks = [chunk.to_numpy() for chunk in self.chunks]
            self.join = np.concatenate

    def gather(self, pieces: Pieces) -> Any:
        chunks = self.chunks
        if not self.per_token:
            return self.join([chunks[batch][row : row + 1] for batch, row, _, _ in pieces])

        slices = []
        for batch, row, start, stop in pieces:
            origin = self.starts[batch].item(row)
            slices.append(chunks[batch][origin + start : origin + stop])
        return self.join(slices)


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def _to_numpy(array: pa.Array) -> NDArray[Any]:
    """Numbers and booleans keep their type, also in lists of a fixed size. The rest are objects."""
    shape = [len(array)]
    leaves = array
    while isinstance(leaves, pa.FixedSizeListArray) and leaves.null_count == 0:
        shape.append(leaves.type.list_size)
        leaves = leaves.flatten()
    if leaves.null_count == 0 and (_is_number(leaves.type) or pa.types.is_boolean(leaves.type)):
        return np.array(leaves).reshape(shape)

    # Arrow's own conversion would turn integers beside a null into floats.
    return np.fromiter(array.to_pylist(), dtype=object, count=len(array))
