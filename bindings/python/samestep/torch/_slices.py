"""Sharded tensors in a checkpoint, in the format of `torch.distributed.checkpoint`.

Each rank writes its own slices, and reads whichever make up its slices on another number of ranks.
"""

from __future__ import annotations

import pickle
import warnings
from pathlib import Path
from typing import Any

import torch
from torch.distributed import tensor as dtensor
from torch.distributed.checkpoint import filesystem, state_dict_loader, state_dict_saver
from torch.distributed.checkpoint.api import CheckpointException

from samestep.errors import DamagedError
from samestep.torch._group import Group, RankError, told

# All that the format's index is made of, beside torch's dtypes.
_INDEX_CLASSES = {
    "torch": {"Size"},
    "torch.serialization": {"_get_layout"},
    "torch.distributed.checkpoint.filesystem": {"_StorageInfo"},
    "torch.distributed.checkpoint.metadata": {
        "ChunkStorageMetadata",
        "Metadata",
        "MetadataIndex",
        "StorageMeta",
        "TensorProperties",
        "TensorStorageMetadata",
        "_MEM_FORMAT_ENCODING",
    },
    "pathlib": {"PosixPath", "WindowsPath"},
    "pathlib._local": {"PosixPath", "WindowsPath"},
}


def save(group: Group, tensors: dict[str, torch.Tensor], folder: Path) -> list[str]:
    """Returns the names of the files that this rank wrote."""
    # train-state syncs them.
    writer = filesystem.FileSystemWriter(folder, sync_files=False)
    _call(group, state_dict_saver.save, tensors, storage_writer=writer)
    return [path.name for path in folder.glob(f"__{group.rank}_*")]


def allocate(saved: dict[str, Any], mesh: Any) -> torch.Tensor:
    """An empty tensor like the one that was saved: sharded over `mesh`, or whole without one."""
    if mesh is None:
        return torch.empty(saved["shape"], dtype=saved["dtype"])
    placements = [
        dtensor.Replicate() if dim is None else dtensor.Shard(dim) for dim in saved["dims"]
    ]
    shape = tuple(saved["shape"])
    return dtensor.empty(shape, dtype=saved["dtype"], device_mesh=mesh, placements=placements)


def load(group: Group, tensors: dict[str, torch.Tensor], folder: Path) -> None:
    _call(group, state_dict_loader.load, tensors, storage_reader=_Reader(folder))


def _call(group: Group, function: Any, tensors: dict[str, torch.Tensor], **options: Any) -> None:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "torch.distributed is disabled")
            function(tensors, process_group=group.gloo, no_dist=group.size == 1, **options)
    except CheckpointException as error:
        # torch raises it on every rank, but not as an `Exception`.
        rank, (cause, _) = min(error.failures.items())
        raise told(RankError(f"rank {rank} failed with {type(cause).__name__}: {cause}")) from error


class _Reader(filesystem.FileSystemReader):
    """torch's own reader would unpickle whatever the index holds."""

    def read_metadata(self, *_: Any, **__: Any) -> Any:
        with open(Path(self.path) / ".metadata", "rb") as file:
            return _IndexUnpickler(file).load()


class _IndexUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        is_dtype = module == "torch" and isinstance(vars(torch).get(name), torch.dtype)
        if not is_dtype and name not in _INDEX_CLASSES.get(module, ()):
            raise DamagedError(f"the index of the sharded tensors asks to run {module}.{name}")
        return super().find_class(module, name)
