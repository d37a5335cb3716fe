"""The Python peers. Reads one JSON request a line, and answers each with the seconds it took and a result to check."""

import hashlib
import importlib.metadata
import json
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

Request = dict[str, Any]
# The work to time, and how to turn its result into something that the Rust side can check.
Job = tuple[Callable[[], Any], Callable[[Any], Any]]


def digest(values: Any) -> str:
    return hashlib.sha1(np.asarray(values).astype("<u4").tobytes()).hexdigest()


def moments(values: Any) -> list[float]:
    return [float(values.mean()), float(values.std())]


def load_alone(package: str, path: str, first: str, last: str) -> dict[str, Any]:
    """Runs the part of an installed module from `first` up to `last`, without the GPU stack that it imports."""
    source = importlib.metadata.distribution(package).locate_file(path).read_text()
    start = source.index(first)
    names: dict[str, Any] = {}
    header = "import heapq\nimport numpy as np\nfrom typing import *\n"
    exec(header + source[start : source.index(last, start)], names)
    return names


def uniform(request: Request) -> Job:
    rng, out = np.random.default_rng(0), np.ones(request["n"], dtype=np.float32)
    return lambda: rng.random(dtype=np.float32, out=out), moments


def normal(request: Request) -> Job:
    return torch.ones(request["n"]).normal_, moments


def numpy_permutation(request: Request) -> Job:
    return lambda: np.random.default_rng(request["seed"]).permutation(request["n"]), digest


def torch_randperm(request: Request) -> Job:
    generator = torch.Generator().manual_seed(request["seed"])
    return lambda: torch.randperm(request["n"], generator=generator), digest


def balance(request: Request) -> Job:
    module = load_alone("verl", "verl/utils/seqlen_balancing.py", "def karmarkar_karp", "def greedy_partition")
    return lambda: module["karmarkar_karp"](request["lens"], request["parts"], request["equal"]), list


def sampler_epoch(request: Request) -> Job:
    def epoch() -> int:
        dataset: Any = range(request["n"])
        shard: Any = torch.utils.data.DistributedSampler(dataset, num_replicas=request["shards"], rank=0)
        return sum(map(len, torch.utils.data.BatchSampler(shard, request["batch"], drop_last=False)))

    return epoch, int


def mesh_groups(request: Request) -> Job:
    first, last = "def generate_masked_orthogonal_rank_groups", "def default_embedding_ranks"
    module = load_alone("megatron-core", "megatron/core/parallel_state.py", first, last)
    return lambda: module["RankGenerator"](**request["sizes"], order=request["order"]).get_ranks("dp"), digest


def fuzz(request: Request) -> Job:
    from torch.utils.benchmark import FuzzedParameter, FuzzedTensor, Fuzzer

    def uniform_parameter(name: str, bounds: list[int]) -> FuzzedParameter:
        return FuzzedParameter(name, minval=bounds[0], maxval=bounds[1], distribution="uniform")

    sizes = tuple(f"size{axis}" for axis in range(request["rank"]))
    steps = tuple(f"step{axis}" for axis in range(request["rank"]))
    parameters: list[Any] = [uniform_parameter(name, request["sizes"]) for name in sizes]
    parameters += [uniform_parameter(name, request["steps"]) for name in steps]
    fuzzer = Fuzzer(parameters, [FuzzedTensor("x", size=sizes, steps=steps, probability_contiguous=0.5)], seed=0)

    def survey() -> list[float]:
        facts = [(tensors["x"].numel(), tensors["x"].is_contiguous()) for tensors, _, _ in fuzzer.take(request["n"])]
        return [sum(column) / len(facts) for column in zip(*facts, strict=True)]

    return survey, list


JOBS = [uniform, normal, numpy_permutation, torch_randperm, balance, sampler_epoch, mesh_groups, fuzz]


def main() -> None:
    torch.set_num_threads(1)
    jobs: dict[str, Callable[[Request], Job]] = {job.__name__: job for job in JOBS}
    print("ready", flush=True)
    for line in sys.stdin:
        request = json.loads(line)
        work, summarise = jobs[request["job"]](request)
        repeats = request.get("repeats", 1)
        start = time.perf_counter()
        for _ in range(repeats):
            result = work()
        seconds = (time.perf_counter() - start) / repeats
        summary = summarise(result)
        del result
        print(json.dumps({"seconds": seconds, "result": summary}), flush=True)


if __name__ == "__main__":
    main()
