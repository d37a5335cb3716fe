"""The peers of the fills, samplers, plans, meshes and the fuzzer."""

import gc
import importlib.metadata
import itertools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from job import Job, Request, digest


def moments(values: Any) -> list[float]:
    """The mean and the standard deviation."""
    return [float(values.mean()), float(values.std())]


def load_excerpt(*, package: str, path: str, start: str, end: str) -> dict[str, Any]:
    """Runs an installed module from the text `start` up to the text `end`, and returns its names.

    Importing the whole module would need its package's GPU stack.
    """
    source = importlib.metadata.distribution(package).locate_file(path).read_text()
    first = source.index(start)
    excerpt = source[first : source.index(end, first)]

    imports = "import heapq\nimport numpy as np\nfrom typing import *\n"
    names: dict[str, Any] = {}
    exec(imports + excerpt, names)
    return names


def uniform(request: Request) -> Job:
    """numpy's uniform values, written into a buffer that already exists."""
    rng = np.random.default_rng(0)
    buffer = np.ones(request["n"], dtype=np.float32)
    return Job(work=lambda: rng.random(dtype=np.float32, out=buffer), summarise=moments)


def normal(request: Request) -> Job:
    """torch's normal values, written into a buffer that already exists."""
    buffer = torch.ones(request["n"])
    return Job(work=buffer.normal_, summarise=moments)


def numpy_permutation(request: Request) -> Job:
    """numpy's shuffle of `range(n)`."""

    def shuffle() -> Any:
        return np.random.default_rng(request["seed"]).permutation(request["n"])

    return Job(work=shuffle, summarise=digest)


def torch_randperm(request: Request) -> Job:
    """torch's shuffle of `range(n)`."""
    generator = torch.Generator().manual_seed(request["seed"])
    return Job(work=lambda: torch.randperm(request["n"], generator=generator), summarise=digest)


def lightbinpack(request: Request) -> Job:
    """lightbinpack's best fit. The result is the number of packs, and whether they are valid."""
    from lightbinpack import obfd

    lens = np.fromfile(request["path"], dtype="<u4")
    # It reads a list faster than an array.
    listed = lens.tolist()
    capacity = request["capacity"]

    def pack() -> Any:
        # The collector would search the millions of new lists again and again.
        gc.disable()
        packs = obfd(listed, capacity, item_max_length=capacity)
        # Frozen, they are not searched when it starts again either.
        gc.freeze()
        gc.enable()
        return packs

    def check(packs: Any) -> list[Any]:
        gc.unfreeze()
        rows = np.fromiter(itertools.chain.from_iterable(packs), dtype=np.int64)
        sizes = np.fromiter(map(len, packs), dtype=np.int64)
        has_each_row = np.array_equal(np.sort(rows), np.arange(len(lens)))
        loads = np.add.reduceat(lens[rows], np.cumsum(sizes) - sizes)
        return [len(packs), bool(has_each_row and loads.max() <= capacity)]

    return Job(work=pack, summarise=check)


def balance(request: Request) -> Job:
    """verl's Karmarkar-Karp. The result is the rows of each part."""
    verl = load_excerpt(
        package="verl",
        path="verl/utils/seqlen_balancing.py",
        start="def karmarkar_karp",
        end="def greedy_partition",
    )

    def partition() -> Any:
        return verl["karmarkar_karp"](request["lens"], request["parts"], request["equal"])

    return Job(work=partition, summarise=list)


def parquet_lengths(request: Request) -> Job:
    """pyarrow's lengths of the lists in a Parquet file."""
    import pyarrow.compute
    import pyarrow.parquet

    def measure() -> Any:
        column = request["column"]
        table = pyarrow.parquet.read_table(request["path"], columns=[column], use_threads=False)
        return pyarrow.compute.list_value_length(table[column])

    return Job(work=measure, summarise=digest)


def sampler_epoch(request: Request) -> Job:
    """One rank's epoch from torch's samplers. The result is its number of samples."""

    def count_samples() -> int:
        data = torch.utils.data
        dataset: Any = range(request["n"])
        shard: Any = data.DistributedSampler(dataset, num_replicas=request["shards"], rank=0)
        batches = data.BatchSampler(shard, request["batch"], drop_last=False)
        return sum(map(len, batches))

    return Job(work=count_samples, summarise=int)


def sampler_numpy(request: Request) -> Job:
    """One rank's slice of numpy's shuffle. The result is its number of different samples."""

    def take_shard() -> Any:
        # The slice is a view, and is not even cut into batches.
        return np.random.default_rng(0).permutation(request["n"])[:: request["shards"]]

    return Job(work=take_shard, summarise=lambda shard: int(np.count_nonzero(np.bincount(shard))))


def mixture(request: Request) -> Job:
    """Megatron-Core's blend of weighted sources. The result is each source's count."""
    # The compiled module is imported alone, since its package would need the GPU stack.
    folder = importlib.metadata.distribution("megatron-core").locate_file("megatron/core/datasets")
    sys.path.append(str(folder))
    helpers = importlib.import_module("helpers_cpp")
    sys.path.pop()

    weights = np.array(request["weights"])
    positions = request["n"]

    def blend() -> Any:
        sources = np.zeros(positions, dtype=np.int16)
        counts = np.zeros(positions, dtype=np.int64)
        helpers.build_blending_indices(sources, counts, weights, len(weights), positions, False)
        return sources

    def count(sources: Any) -> Any:
        return np.bincount(sources, minlength=len(weights)).tolist()

    return Job(work=blend, summarise=count)


def mesh_groups(request: Request) -> Job:
    """Megatron-Core's data-parallel groups."""
    megatron = load_excerpt(
        package="megatron-core",
        path="megatron/core/parallel_state.py",
        start="def generate_masked_orthogonal_rank_groups",
        end="def default_embedding_ranks",
    )

    def list_groups() -> Any:
        generator = megatron["RankGenerator"](**request["sizes"], order=request["order"])
        return generator.get_ranks("dp")

    return Job(work=list_groups, summarise=digest)


def fuzz(request: Request) -> Job:
    """torch's fuzzer. The result is the mean number of elements, and the contiguous share."""
    from torch.utils.benchmark import FuzzedParameter, FuzzedTensor, Fuzzer

    def uniform_parameter(name: str, bounds: list[int]) -> FuzzedParameter:
        least, most = bounds
        return FuzzedParameter(name, minval=least, maxval=most, distribution="uniform")

    sizes = tuple(f"size{axis}" for axis in range(request["rank"]))
    steps = tuple(f"step{axis}" for axis in range(request["rank"]))
    parameters: list[Any] = [uniform_parameter(name, request["sizes"]) for name in sizes]
    parameters += [uniform_parameter(name, request["steps"]) for name in steps]
    description = FuzzedTensor("x", size=sizes, steps=steps, probability_contiguous=0.5)
    fuzzer = Fuzzer(parameters, [description], seed=0)

    def survey() -> list[float]:
        count = request["n"]
        elements = 0
        contiguous = 0
        for tensors, _, _ in fuzzer.take(count):
            elements += tensors["x"].numel()
            contiguous += tensors["x"].is_contiguous()
        return [elements / count, contiguous / count]

    return Job(work=survey, summarise=list)


JOBS: dict[str, Callable[[Request], Job]] = {
    "uniform": uniform,
    "normal": normal,
    "numpy_permutation": numpy_permutation,
    "torch_randperm": torch_randperm,
    "lightbinpack": lightbinpack,
    "balance": balance,
    "parquet_lengths": parquet_lengths,
    "sampler_epoch": sampler_epoch,
    "sampler_numpy": sampler_numpy,
    "mixture": mixture,
    "mesh_groups": mesh_groups,
    "fuzz": fuzz,
}
