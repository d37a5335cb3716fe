"""Writes packs as an Arrow file, and opens that as a `datasets.Dataset`.

The packs are gathered and written a few megabytes at a time. The file takes its name only when it
is whole, so ranks that write the same packs at once do each other no harm.
"""

from __future__ import annotations

import hashlib
import os
import uuid
import warnings
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import datasets
import numpy as np
import pyarrow as pa
from datasets.features.features import generate_from_arrow_type
from datasets.fingerprint import generate_random_fingerprint, get_temporary_cache_files_directory
from datasets.table import MemoryMappedTable, list_table_cache_files, table_cast

from samestep._packed.plan import Plan
from samestep._packed.reader import Reader
from samestep._packed.source import Source, item_type, list_lengths
from samestep.errors import InvalidInputError, WrongTypeError

# Free: about so many bytes are gathered at once, which the processor's cache can still hold.
BATCH_BYTES = 4 << 20
# Free: what a piece costs in Python objects while it is gathered.
PIECE_BYTES = 256
# Change this when the same plan is to give another file, so that cached files are not taken.
FILE_VERSION = 1


class Packs(datasets.Dataset):  # type: ignore[misc]
    """A dataset that warns when it loses the boundaries of its sequences."""

    def remove_columns(self, column_names: str | list[str], *args: Any, **kwargs: Any) -> Any:
        removed = [column_names] if isinstance(column_names, str) else column_names
        if "seq_lengths" in removed:
            warnings.warn(
                "without 'seq_lengths' each pack is read as one sequence, and its sequences attend "
                "to each other: if Trainer is removing it, pass remove_unused_columns=False",
                stacklevel=2,
            )
        return super().remove_columns(column_names, *args, **kwargs)


def to_dataset(
    source: Source,
    plan: Plan,
    reader: Reader,
    *,
    per_token: Collection[str],
    path: str | os.PathLike[str] | None,
) -> datasets.Dataset:
    fingerprint = _fingerprint(source, plan, per_token, reader.gaps)
    features = _features(source, per_token)

    file = _cache_file(source, fingerprint) if path is None else Path(path)
    if path is not None or not file.exists():
        _check_replaceable(file, source)
        tables = _tables(plan, reader, _batch_bounds(source, plan, per_token))
        _write(file, tables, features.arrow_schema)

    table = MemoryMappedTable.from_file(str(file))
    return Packs(table, info=datasets.DatasetInfo(features=features), fingerprint=fingerprint)


def _fingerprint(source: Source, plan: Plan, per_token: Collection[str], mask: str | None) -> str:
    """The name under which `datasets` caches whatever is made from these packs."""
    # A bare table has nothing that stands for its contents.
    if source.fingerprint is None:
        return str(generate_random_fingerprint())

    sizes = [len(plan.rows), len(plan.offsets)]
    settings = [FILE_VERSION, source.fingerprint, per_token, mask, sizes]
    digest = hashlib.sha256(repr(settings).encode())
    for array in (plan.rows, plan.starts, plan.stops, plan.lengths, plan.offsets):
        digest.update(array.data)
    return digest.hexdigest()[:16]


def _features(source: Source, per_token: Collection[str]) -> datasets.Features:
    """The source's features, so that class names and images stay what they were."""
    features = datasets.Features()
    for field in source.table.schema:
        stored = source.features.get(field.name)
        if field.name not in per_token:
            features[field.name] = datasets.List(stored or _feature(field.name, field.type))
            continue
        # An `Array2D` or the like has no feature for its items.
        items = getattr(stored, "feature", None)
        lists = datasets.LargeList if pa.types.is_large_list(field.type) else datasets.List
        features[field.name] = lists(items or _feature(field.name, item_type(field.type)))
    features["seq_lengths"] = datasets.List(datasets.Value("int32"))
    return features


def _feature(name: str, kind: pa.DataType) -> Any:
    try:
        return generate_from_arrow_type(kind)
    except ValueError as cause:
        raise WrongTypeError(
            f"a datasets.Dataset cannot hold the {kind} of {name!r}: drop or cast that column"
        ) from cause


def _cache_file(source: Source, fingerprint: str) -> Path:
    """Where `Dataset.map` would put it, and `cleanup_cache_files` will find it."""
    if source.folder is not None and datasets.is_caching_enabled():
        return Path(source.folder, f"cache-{fingerprint}.arrow")
    return Path(get_temporary_cache_files_directory(), f"cache-{uuid.uuid4().hex}.arrow")


def _check_replaceable(file: Path, source: Source) -> None:
    if not file.exists():
        return
    if not file.is_file():
        raise InvalidInputError(f"{file} is not a file: give to_dataset the name of one to write")
    for own in list_table_cache_files(source.data):
        if file.samefile(own):
            raise InvalidInputError(f"{file} holds the dataset that is being packed")


def _batch_bounds(source: Source, plan: Plan, per_token: Collection[str]) -> list[int]:
    """The first pack of each batch, and then the number of packs."""
    if len(plan.rows) == 0:
        return [0]

    table = source.table
    row_tokens = np.bincount(plan.rows, weights=plan.lengths)[plan.rows]
    row_bytes = table.drop_columns(list(per_token)).nbytes / len(table)
    # Every piece of a cut row repeats its text, which is likely as long as the row is.
    sizes = PIECE_BYTES + row_bytes * np.maximum(row_tokens / plan.lengths.mean(), 1)
    sizes += plan.lengths * sum(_item_bytes(table[name]) for name in per_token)

    bytes_before = np.concatenate([[0], np.cumsum(sizes)])[plan.offsets[:-1]]
    changes = np.flatnonzero(np.diff(bytes_before // BATCH_BYTES)) + 1
    return [0, *changes.tolist(), len(plan.offsets) - 1]


def _item_bytes(lists: pa.ChunkedArray) -> float:
    """The mean size of the items of a column of lists."""
    items = sum(int(np.maximum(list_lengths(chunk), 0).sum()) for chunk in lists.chunks)
    return float(lists.nbytes / max(items, 1))


def _tables(plan: Plan, reader: Reader, bounds: list[int]) -> Iterator[pa.Table]:
    for first_pack, last_pack in zip(bounds, bounds[1:], strict=False):
        offsets = plan.offsets[first_pack : last_pack + 1]
        first, last = offsets[0], offsets[-1]
        lengths = plan.lengths[first:last]
        piece_offsets = offsets - first
        token_offsets = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])[piece_offsets]

        columns = {}
        for name, values in reader.read(first, last).items():
            list_offsets = token_offsets if name in reader.per_token else piece_offsets
            columns[name] = pa.ListArray.from_arrays(list_offsets, values)
        columns["seq_lengths"] = pa.ListArray.from_arrays(piece_offsets, lengths)
        yield pa.table(columns)


def _write(file: Path, tables: Iterator[pa.Table], schema: pa.Schema) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    unfinished = file.with_name(f".{file.name}.{uuid.uuid4().hex}")
    try:
        with pa.OSFile(str(unfinished), "wb") as sink, pa.ipc.new_stream(sink, schema) as stream:
            for table in tables:
                stream.write_table(table_cast(table, schema))
        unfinished.replace(file)
    finally:
        unfinished.unlink(missing_ok=True)
