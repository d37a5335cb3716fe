"""Writes `datasets/`: the same seven rows, as each Python library stores them.

The files there are from pandas 3.1, polars 2.2, pyarrow 27 and datasets 5.2.
"""

from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from datasets import Dataset

LENS = [3, 0, 20, 1, 9, 9, 12]
WIDTH = max(LENS)

TEXTS = [f'the text of "row {row}",\nin two lines' for row in range(len(LENS))]
TOKENS = [list(range(1, length + 1)) for length in LENS]
PADDED = [row + [0] * (WIDTH - len(row)) for row in TOKENS]
MASKS = [[int(token > 0) for token in row] for row in PADDED]


def with_pandas(folder: Path) -> None:
    frame = pd.DataFrame({"text": TEXTS, "input_ids": TOKENS})
    frame.to_parquet(folder / "pandas.parquet")
    frame.to_feather(folder / "pandas.feather")
    pd.DataFrame({"text": TEXTS, "length": LENS}).to_csv(folder / "pandas.csv.gz")


def with_polars(folder: Path) -> None:
    kinds = pl.Series(TEXTS, dtype=pl.Categorical)
    frame = pl.DataFrame({"text": TEXTS, "kind": kinds, "input_ids": TOKENS})
    frame.write_parquet(folder / "polars.parquet", row_group_size=4)
    frame.write_ipc(folder / "polars.arrow", compression="zstd")

    tokens = pl.Series(PADDED, dtype=pl.Array(pl.UInt16, WIDTH))
    masks = pl.Series(MASKS, dtype=pl.Array(pl.Int8, WIDTH)).cast(pl.Array(pl.Boolean, WIDTH))
    padded = pl.DataFrame({"input_ids": tokens, "attention_mask": masks})
    padded.write_parquet(folder / "polars-padded.parquet")
    padded.write_ipc_stream(folder / "polars-padded.arrows")


def with_pyarrow(folder: Path) -> None:
    words = [[str(token) for token in row] for row in TOKENS]
    pq.write_table(pa.table({"tokens": words}), folder / "pyarrow.parquet", data_page_version="2.0")

    lengths = pa.table({"length": pa.array(LENS, pa.int32())})
    path = folder / "pyarrow-checksums.parquet"
    pq.write_table(
        lengths, path, compression="none", use_dictionary=False, write_page_checksum=True
    )

    # Every layout that comes before the lengths has to be stepped over.
    numbers = pa.array(LENS)
    choices = pa.array([0] * len(LENS), pa.int8())
    table = pa.table(
        {
            "nulls": pa.nulls(len(LENS)),
            "record": [{"a": 1, "b": ["c"]}] * len(LENS),
            "map": pa.array([[("a", 1)]] * len(LENS), pa.map_(pa.string(), pa.int8())),
            "union": pa.UnionArray.from_sparse(choices, [numbers]),
            "runs": pa.RunEndEncodedArray.from_arrays([len(LENS)], [1]),
            "input_ids": pa.array(TOKENS, pa.list_view(pa.int32())),
        }
    )
    with pa.ipc.new_file(folder / "pyarrow.arrow", table.schema) as writer:
        writer.write_table(table, max_chunksize=4)


def with_datasets(folder: Path) -> None:
    dataset = Dataset.from_dict({"input_ids": PADDED, "attention_mask": MASKS})
    dataset.save_to_disk(folder / "saved", num_shards=2)
    dataset.to_parquet(folder / "datasets.parquet")
    dataset.to_json(folder / "datasets.jsonl")


def main() -> None:
    folder = Path(__file__).parent / "datasets"
    folder.mkdir(exist_ok=True)
    with_pandas(folder)
    with_polars(folder)
    with_pyarrow(folder)
    with_datasets(folder)


if __name__ == "__main__":
    main()
