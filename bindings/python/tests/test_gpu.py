"""The promise on GPUs. The cases are in `jobs/gpu.py`.

With no GPU these are skipped. `SAMESTEP_REHEARSAL=1` runs them on the CPU instead.
"""

import ctypes
import importlib.util
import os
import subprocess
import sys

import pytest
from launching import VISIBLE_GPUS, launch

IS_REHEARSAL = bool(os.getenv("SAMESTEP_REHEARSAL"))
DEVICE = "cpu" if IS_REHEARSAL else "cuda"

# No recipe has fewer shards.
MOST_RANKS = 5

# The libraries that each recipe needs, beside torch.
TRAINING = ["transformers", "accelerate"]
NEEDS = {
    "perceptron": [],
    "convolutional": [],
    "odd parameters": [],
    "llama": ["transformers"],
    "bf16 llama": ["transformers"],
    "autocast llama": ["transformers"],
    "Trainer": TRAINING,
    "bf16 Trainer": TRAINING,
    "bf16 SFTTrainer": [*TRAINING, "trl", "datasets", "peft"],
}


def missing(recipe):
    return [library for library in NEEDS[recipe] if importlib.util.find_spec(library) is None]


def needing(recipe):
    absent = missing(recipe)
    return pytest.mark.skipif(bool(absent), reason=f"needs {', '.join(absent)}")


RECIPES = [pytest.param(recipe, marks=needing(recipe)) for recipe in NEEDS]


def each_recipe(function):
    return [f"{function}:{recipe}" for recipe in NEEDS if not missing(recipe)]


@pytest.fixture(scope="module")
def gpus():
    """The GPUs' names in `CUDA_VISIBLE_DEVICES`. A rehearsal has two that show none."""
    if IS_REHEARSAL:
        return ["", ""]
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        pytest.skip("needs a GPU")

    # This process has hidden them from itself, so another counts them.
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": VISIBLE_GPUS}
    if VISIBLE_GPUS is None:
        del environment["CUDA_VISIBLE_DEVICES"]
    command = [sys.executable, "-c", "import torch; print(torch.cuda.device_count())"]
    count = int(subprocess.check_output(command, env=environment))
    if count == 0:
        pytest.skip("needs a GPU")
    names = VISIBLE_GPUS.split(",") if VISIBLE_GPUS else [str(index) for index in range(count)]
    return names[: min(count, MOST_RANKS)]


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    shared = tmp_path_factory.mktemp("shared")

    def run(ranks, gpus, transport, cases):
        folder = tmp_path_factory.mktemp("job")
        visible = {"CUDA_VISIBLE_DEVICES": ",".join(filter(None, gpus)), "NCCL_SOCKET_IFNAME": "lo"}
        return launch("gpu.py", ranks, folder, shared, DEVICE, transport, *cases, **visible)

    return run


@pytest.fixture(scope="module")
def three(job, gpus):
    """Three ranks on one GPU, which NCCL would refuse."""
    return job(3, gpus[:1], "gloo", ["sums:", *each_recipe("whole"), *each_recipe("stopped")])


@pytest.fixture(scope="module")
def one(job, gpus, three):
    """It resumes the runs that the job on three has stopped."""
    cases = ["chosen:", "sums:", "checked:", *each_recipe("whole"), *each_recipe("resumed")]
    if not missing("llama"):
        cases += ["losses:device", "losses:cpu", "whole:fsdp llama"]
    return job(1, gpus[:1], "default", cases)


@pytest.fixture(scope="module")
def several(job, gpus):
    """A rank for each GPU, over NCCL."""
    if len(gpus) < 2:
        pytest.skip("needs several GPUs")
    cases = ["chosen:", "sums:", *each_recipe("whole")]
    if not missing("llama"):
        cases.append("whole:fsdp llama")
    return job(len(gpus), gpus, "default", cases)


def expected_choice(rank):
    return ["cpu", "gloo"] if IS_REHEARSAL else [f"cuda:{rank}", "cpu:gloo,cuda:nccl"]


class TestOnOneGpu:
    def test_a_run_takes_the_gpu_and_nccl(self, one):
        assert one.one("chosen:") == expected_choice(0)

    def test_the_jobs_end_cleanly(self, one, three):
        assert one.returncode == 0, one.output[-6000:]
        assert three.returncode == 0, three.output[-6000:]

    def test_the_sum_has_rusts_bits(self, one, three):
        assert one.one("sums:") == []
        assert three.one("sums:") == []

    @pytest.mark.parametrize("recipe", RECIPES)
    def test_1_and_3_ranks_have_the_same_weights(self, one, three, recipe):
        alone = one.one(f"whole:{recipe}")
        assert len(alone["log"]) >= 2
        assert three.one(f"whole:{recipe}") == alone

    @pytest.mark.parametrize("recipe", RECIPES)
    def test_a_run_that_is_stopped_on_3_ranks_resumes_on_1(self, one, three, recipe):
        assert three.one(f"stopped:{recipe}") == 0
        assert one.one(f"resumed:{recipe}") == {"skipped": 3, "result": one.one(f"whole:{recipe}")}

    @needing("llama")
    def test_a_packed_model_learns_as_on_the_cpu(self, one):
        assert one.one("losses:device") == pytest.approx(one.one("losses:cpu"), rel=1e-2)

    @needing("llama")
    def test_fsdp_changes_no_bit(self, one):
        assert one.one("whole:fsdp llama") == one.one("whole:llama")

    def test_the_check_passes_dropout_and_sees_a_generator_of_ones_own(self, one):
        assert one.one("checked:") == [True, False]


class TestOnSeveralGpus:
    def test_each_rank_takes_its_own_gpu(self, several, gpus):
        assert several.each("chosen:") == [expected_choice(rank) for rank in range(len(gpus))]
        assert several.returncode == 0, several.output[-6000:]

    def test_the_sum_has_rusts_bits(self, several):
        assert several.one("sums:") == []

    @pytest.mark.parametrize("recipe", RECIPES)
    def test_they_have_the_weights_of_one(self, several, one, recipe):
        assert several.one(f"whole:{recipe}") == one.one(f"whole:{recipe}")

    @needing("llama")
    def test_fsdp_changes_no_bit(self, several):
        assert several.one("whole:fsdp llama") == several.one("whole:llama")
