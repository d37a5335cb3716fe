"""Values and saved bytes equal Rust's.

`tests/all/python_values.rs` holds the crates to `rust_values.txt`, and this holds the package to it
in the same steps. The golden files are those of the crates' own tests.
"""

import re
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

import samestep as ss

ROOT = Path(__file__).parents[3]
SAMPLES = 300
SHARDS = 3
LENGTHS = [row * row % 97 for row in range(SAMPLES)]
KEY = ss.Key(42).child("données", -3, 2**64 - 1)


def assert_rust_has(name, numbers):
    checksum = 0
    for number in numbers:
        checksum = (checksum * 1_000_003 + number) % 2**64
    lines = Path(__file__).with_name("rust_values.txt").read_text().splitlines()
    recorded = dict(line.split(": ") for line in lines)
    assert f"{numbers[:4]} {len(numbers)} {checksum}" == recorded[name]


def add(numbers, *lists):
    """Appends each list, and then its length."""
    for values in lists:
        numbers += [*map(int, values), len(values)]


def golden(name):
    return (ROOT / "tests" / "golden" / f"{name}.bin").read_bytes()


def test_the_version_is_that_of_the_crates():
    [version] = re.findall(r'^version = "(.*)"', (ROOT / "Cargo.toml").read_text(), re.MULTILINE)
    assert ss.__version__ == version


def test_keys_and_permutations():
    assert_rust_has("key", list(KEY.to_bytes()))
    assert_rust_has("permutation", KEY.permutation(10**12)[5:500].tolist())


FILLS = {
    "uniform": {"low": -1, "high": 2},
    "normal": {"mean": 1, "std": 2},
    "truncated_normal": {"mean": 1, "std": 2, "low": -0.5, "high": 3},
    "integers": {"low": 3, "high": 99},
    "bernoulli": {"probability": 0.3},
    "dropout": {"probability": 0.1},
}


@pytest.mark.parametrize("name", FILLS)
def test_fills(name):
    fill = getattr(KEY, name)
    bits = fill(100, dtype="float16", **FILLS[name]).view(np.uint16).tolist()
    bits += fill(100, dtype="float64", **FILLS[name]).view(np.uint64).tolist()
    bits += fill(600_000, dtype="float32", start=2**40, **FILLS[name]).view(np.uint32).tolist()
    assert_rust_has(name, bits)


SIZES = [40, 0, 25, 60, 35, 40]
SOURCES = {"web": ss.Files(SIZES, max_open=2), "code": range(100)}
WEIGHTS = {"code": 3, "web": 7}
SMALL_SOURCES = {"b": 40, "a": 90}
REPEATS = {"b": 2.5, "a": 0.5}
SAMPLERS = {
    "fixed": {},
    "ramp": {"batch_size": ss.Ramp({0: 2, 100: 9})},
    "by feature": {"batch_size": ss.ByFeature([2, 9, 4])},
    "by value": {"batch_size": ss.ByFeature({8: 2, 3: 9})},
    "packed": {"batch_size": ss.Tokens(LENGTHS, 200, max_samples=5)},
    "padded": {"batch_size": ss.Tokens(LENGTHS, 200, padded=True)},
    "packed and sorted": {"batch_size": ss.Tokens(LENGTHS, 200, sort_epochs=True)},
    "padded and sorted": {"batch_size": ss.Tokens(LENGTHS, 200, padded=True, sort_epochs=True)},
    "filled": {"tail": "fill"},
    "dropped": {"tail": "drop", "shuffle": False},
    "pools": {
        "batch_size": ss.ByFeature([3, 8], of_feature=1),
        "pools": [ss.Pool(50), ss.Pool([4, 2], weights=[0.25, 0.75])],
        "features_per_shard": True,
    },
    "files": {"data": ss.Files(SIZES, max_open=2, shuffle_within=False)},
    "by weights": {"data": ss.Mixture(SOURCES, weights=WEIGHTS).then_at(500, {"code": 1})},
    "in epochs": {
        "data": ss.Mixture(SOURCES, weights=WEIGHTS, epoch_len=400).then_at(500, {"code": 1})
    },
    "by repeats": {"data": ss.Mixture(SMALL_SOURCES, repeats=REPEATS)},
    "endless": {"data": ss.Mixture(SMALL_SOURCES, repeats=REPEATS, endless=True)},
}


@pytest.mark.parametrize("name", SAMPLERS)
def test_samplers_and_their_cursors(name):
    options = {"data": SAMPLES, "batch_size": 7, **SAMPLERS[name]}
    numbers = []
    for step in islice(ss.Sampler(**options, shards=SHARDS, seed=7).steps(), 60):
        for shard in range(SHARDS):
            batch = step.batch(shard)
            add(numbers, batch.indices, batch.real, batch.features, batch.sources)
            add(numbers, batch.indices_in_source, batch.passes, step.files(shard).ravel())
            add(numbers, *(key.to_bytes() for key in step.sample_keys(shard)))
        add(numbers, step.key.to_bytes(), step.resume_at().to_bytes())
    assert_rust_has(name, numbers)


def test_windows():
    windows = ss.Windows(np.arange(100) ** 2, 128, seed=7, overlap=True, drop_last=True)
    numbers = []
    add(numbers, *(windows.get(3, index).ravel() for index in range(len(windows))))
    assert_rust_has("windows", numbers)


PACKERS = {
    "best fit": {"capacity": 128},
    "shuffled": {"capacity": 40, "oversize": "cut", "align": 4, "shuffle_with": 7},
    "truncated": {"capacity": 64, "oversize": "truncate"},
    "few": {"capacity": 64, "oversize": "drop", "max_sequences": 2},
    "tight": {"lengths": [4, 4, 3, 3, 3, 3], "capacity": 10, "strategy": "tight"},
}


@pytest.mark.parametrize("name", PACKERS)
def test_packings(name):
    packing = ss.pack_lengths(**{"lengths": LENGTHS, **PACKERS[name]})
    pieces = np.stack([packing.rows, packing.starts, packing.lengths], axis=1)
    numbers = []
    add(numbers, *(pack.ravel() for pack in np.split(pieces, packing.offsets[1:-1])))
    assert_rust_has(name, numbers)


def test_the_streaming_packer():
    packer = ss.StreamPacker(40, buffer=8, max_wait=20, oversize="cut", align=4, max_sequences=3)
    numbers = []
    for length in LENGTHS:
        add(numbers, *([piece.row for piece in pack] for pack in packer.push(length)))
        add(numbers, packer.to_bytes())
    assert_rust_has("streamed", numbers)


PLANS = {
    "split": lambda: ss.split(LENGTHS, 512),
    "aligned": lambda: ss.split(LENGTHS, 512, align=8, pad_to_multiple=64),
    "split padded": lambda: ss.split(LENGTHS, 512, padded=True),
    "grouped": lambda: ss.split(LENGTHS, 512, group_size=3, max_sequences=9),
    "counted": lambda: ss.split(LENGTHS, 512, min_count=299, count_divisor=7, fillers=True),
    "balanced": lambda: ss.balance(LENGTHS, 7),
    "by cost": lambda: ss.balance(LENGTHS, 7, costs=np.square(LENGTHS), equal_counts=True),
}


@pytest.mark.parametrize("name", PLANS)
def test_plans(name):
    plan = PLANS[name]()
    numbers = []
    for part, rows in enumerate(plan):
        add(numbers, rows, plan.layout(part).cu_seqlens_padded())
    assert_rust_has(name, numbers + plan.loads.tolist())


def adopted_cursor():
    mixture = ss.Mixture(
        {"web": ss.Files([20] * 6, max_open=4), "code": 30},
        weights={"web": 0.7, "code": 0.3},
        epoch_len=110,
    ).then_at(100, {"web": 1, "code": 1})
    before, after = (
        ss.Sampler(
            mixture, ss.Tokens(np.arange(150) % 13, budget, max_samples=9), shards=3, seed=42
        )
        for budget in (20, 30)
    )
    return next(after.steps(after.adopt(before.epoch(1)[1].resume_at()))).resume_at()


def drawn_cursor():
    return ss.Sampler(1000, ss.ByFeature([2, 5]), shards=3, seed=42).epoch(3)[20].resume_at()


def used_packer():
    packer = ss.StreamPacker(16, buffer=4, max_wait=9, align=2, max_sequences=5, oversize="cut")
    for length in [5, 40, 0, 9, 7]:
        packer.push(length)
    return packer


SUBMESH = ss.Mesh({"pp": 2, "dp": 3, "tp": 4}).submesh(5, "pp", "tp")
GOLDEN = {
    "key.v1": ss.Key(42),
    "cursor.v1": drawn_cursor(),
    "cursor.v2": adopted_cursor(),
    "packer.v1": used_packer(),
    "mesh.v1": SUBMESH,
    "grouping.v1.regular": SUBMESH.along("pp"),
    "grouping.v1.listed": ss.Grouping.from_assignment([0, 1, 1, 0]),
}


@pytest.mark.parametrize("name", GOLDEN)
def test_saved_bytes_are_the_golden_files(name):
    value, saved = GOLDEN[name], golden(name)
    assert value.to_bytes() == saved
    for data in [saved, bytearray(saved), memoryview(saved)]:
        assert type(value).from_bytes(data) == value

    with pytest.raises(ss.DamagedError, match="is truncated"):
        type(value).from_bytes(saved[:-1])
    with pytest.raises(ss.NotSavedStateError, match="this is a saved stream"):
        type(value).from_bytes(golden("stream.v1"))
    with pytest.raises(TypeError, match="must be bytes"):
        type(value).from_bytes(saved.hex())
