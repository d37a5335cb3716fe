"""The trainers under real torchrun: the same weights and logs on any ranks, broken off or not."""

import pytest
from launching import launch

KILLED = ["language", "supervised"]
TERMINATED = ["adapters", "experts", "classifier", "packs", "subclass"]
RECIPES = KILLED + TERMINATED
PLACES = ["compute_loss", "prediction_step", "save_model"]


def cases(function, names):
    return [f"{function}:{name}" for name in names]


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    root = tmp_path_factory.mktemp("trainers")
    whole = cases("whole", RECIPES)
    # A kill ends its job, so each needs one. The job on 2 ranks resumes what those on 3 leave.
    plans = {
        "one": (1, whole),
        "three": (3, [*whole, *cases("terminated", TERMINATED), "killed:language"]),
        "three again": (3, [*cases("failing", PLACES), "killed:supervised"]),
        "two": (2, [*whole, *cases("resumed", RECIPES), *cases("refused", ["shards", "device"])]),
    }
    return {
        name: launch("trainers.py", ranks, root / name, root / "shared", *planned)
        for name, (ranks, planned) in plans.items()
    }


@pytest.mark.parametrize("recipe", RECIPES)
def test_the_weights_and_the_logs_are_the_same_on_1_2_and_3_ranks(jobs, recipe):
    expected = jobs["one"].one(f"whole:{recipe}")
    assert expected["log"][-1]["step"] >= 4
    assert jobs["two"].one(f"whole:{recipe}") == expected
    assert jobs["three"].one(f"whole:{recipe}") == expected


def test_those_logs_have_every_kind_of_value(jobs):
    names = {name for line in jobs["three"].one("whole:experts")["log"] for name in line}
    assert names >= {"loss", "grad_norm", "num_input_tokens_seen", "total_flos", "train_loss"}
    assert names >= {"entropy", "mean_token_accuracy", "num_tokens", "aux_loss"}
    assert names >= {"eval_loss", "eval_entropy", "eval_mean_token_accuracy"}
    assert jobs["three"].one("whole:language")["log"][0]["eval_samples"] == 13


@pytest.mark.parametrize(("recipe", "job"), [("language", "three"), ("supervised", "three again")])
def test_a_run_on_3_that_is_killed_while_saving_resumes_on_2(jobs, recipe, job):
    assert jobs[job].returncode != 0
    assert "SIGKILL" in jobs[job].output
    expected = jobs["one"].one(f"whole:{recipe}")
    assert jobs["two"].one(f"resumed:{recipe}") == {"from": ["checkpoint-2"], **expected}


@pytest.mark.parametrize("recipe", TERMINATED)
def test_sigterm_to_one_of_3_ranks_saves_a_run_that_resumes_on_2(jobs, recipe):
    assert jobs["three"].one(f"terminated:{recipe}") == [0, 1]
    expected = jobs["one"].one(f"whole:{recipe}")
    assert jobs["two"].one(f"resumed:{recipe}") == {"from": ["checkpoint-1"], **expected}


@pytest.mark.parametrize("place", PLACES)
def test_an_exception_on_one_rank_reaches_the_others(jobs, place):
    first, *others = jobs["three again"].each(f"failing:{place}")
    assert first == "KeyError: 'trouble'"
    assert others == ["RankError: rank 0 failed with KeyError: 'trouble'"] * 2


def test_more_ranks_than_shards_are_refused(jobs):
    assert "shard" in jobs["two"].one("refused:shards")


def test_ranks_that_transformers_does_not_see_are_refused(jobs):
    assert "use_cpu=True" in jobs["two"].one("refused:device")
