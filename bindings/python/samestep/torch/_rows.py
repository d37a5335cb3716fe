"""Reads one row of a dataset, packed or plain, as the sequences and targets that it holds."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from samestep._packed.view import WholePack
from samestep.errors import InvalidInputError, WrongTypeError

# The label of a place that has no target.
IGNORED = -100

# Columns with 0 for each token that is no target.
LOSS_MASKS = ("completion_mask", "assistant_masks")


@dataclass(slots=True)
class Row:
    """A row without its padding."""

    # `input_ids`, `labels` and the columns to keep, each with a value for every token.
    columns: dict[str, NDArray[Any]]
    # Those of its sequences, all positive.
    lengths: list[int]


def read_row(row: Mapping[str, Any], keep: Collection[str]) -> Row:
    """The values may be lists, numpy arrays or CPU tensors. They are never written to."""
    if type(row) is WholePack:
        # Its own lookups are several times as slow.
        row = row.data
    elif not isinstance(row, Mapping):
        raise WrongTypeError(f"a row must be a mapping with 'input_ids', not {type(row).__name__}")
    tokens = _integers(row, "input_ids", None)
    width = len(tokens)

    labels = tokens if row.get("labels") is None else _integers(row, "labels", width)
    for name in LOSS_MASKS:
        if row.get(name) is not None:
            labels = np.where(_values(row, name, width), labels.astype(np.int64), IGNORED)

    columns = {"input_ids": tokens, "labels": labels}
    for name in keep:
        columns[name] = _values(row, name, width, nested=True)

    is_packed = row.get("seq_lengths") is not None
    lengths = _stored_lengths(row, width) if is_packed else [width]
    mask = None if row.get("attention_mask") is None else _mask(row, width)
    positions = None
    if not is_packed and row.get("position_ids") is not None:
        positions = _integers(row, "position_ids", width)

    if mask is None and positions is None:
        return Row(columns, list(filter(None, lengths)))
    return _divide(columns, lengths, mask, positions)


def _divide(
    columns: dict[str, NDArray[Any]],
    lengths: list[int],
    mask: NDArray[Any] | None,
    positions: NDArray[Any] | None,
) -> Row:
    """Drops the padding, and finds the sequences that other packers have marked.

    Some number each sequence in the mask, as `[1, 1, 2, 0]`, and some restart the positions.
    """
    real = np.arange(sum(lengths)) if mask is None else np.flatnonzero(mask)
    sequences = np.repeat(np.arange(len(lengths)), lengths)[real]
    ends = np.diff(sequences) != 0
    if mask is not None:
        ends |= mask[real][1:] != mask[real][:-1]
    if positions is not None:
        ends |= positions[real][1:] <= positions[real][:-1]

    bounds = [0, *(np.flatnonzero(ends) + 1), len(real)]
    real_columns = {name: values[real] for name, values in columns.items()}
    return Row(real_columns, np.diff(bounds).tolist() if len(real) > 0 else [])


def _stored_lengths(row: Mapping[str, Any], width: int) -> list[int]:
    lengths: list[int] = _integers(row, "seq_lengths", None).tolist()
    if sum(lengths) != width or (lengths and min(lengths) < 0):
        raise InvalidInputError(
            f"'seq_lengths' is {lengths}, which does not divide the {width} tokens: a pack must "
            "not be truncated or padded without it"
        )
    return lengths


def _mask(row: Mapping[str, Any], width: int) -> NDArray[Any] | None:
    """The attention mask, unless it says nothing."""
    mask = _values(row, "attention_mask", width)
    return mask if np.count_nonzero(mask != 1) else None


def _integers(row: Mapping[str, Any], name: str, width: int | None) -> NDArray[Any]:
    values = row.get(name)
    # What a view gives passes at once.
    if type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind == "i":
        if width is None or len(values) == width:
            return values

    values = _values(row, name, width)
    if values.dtype.kind in "iu":
        return values
    # numpy takes an empty list for one of floats.
    if len(values) == 0:
        return values.astype(np.int64)
    raise WrongTypeError(f"{name!r} must hold integers, not {values.dtype}")


def _values(
    row: Mapping[str, Any], name: str, width: int | None, *, nested: bool = False
) -> NDArray[Any]:
    """A column's numbers, of which there must be `width` if that is given."""
    if name not in row:
        raise InvalidInputError(f"there is no {name!r} among {list(row)}")
    try:
        values = np.asarray(row[name])
    except (TypeError, ValueError, RuntimeError) as error:
        raise InvalidInputError(f"{name!r} is no array of numbers: {error}") from error
    if values.dtype.kind not in "iubf":
        raise WrongTypeError(f"{name!r} must hold numbers and no nulls, not {values.dtype}")
    if values.ndim != 1 and not (nested and values.ndim > 1):
        raise InvalidInputError(f"{name!r} must be one list, but its shape is {values.shape}")
    if width is not None and len(values) != width:
        raise InvalidInputError(f"there are {width} tokens, but {len(values)} values in {name!r}")
    return values
