"""Packing an Arrow dataset.

`pack` opens the `source`, takes a `survey` of its columns and makes a `plan`. The `view` then reads
packs through a `reader`, or has the `writer` write them all. Only `view` is imported with the
package, since the others need pyarrow.
"""

from samestep._packed.view import PackedDataset, pack

__all__ = ["PackedDataset", "pack"]
