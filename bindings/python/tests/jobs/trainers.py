"""The trainers' recipes under torchrun: `trainers.py FOLDER SHARED CASE...`.

Runs that are broken off keep their checkpoints in SHARED, where a later job resumes them.
"""

import os
import signal
import sys
from pathlib import Path

import pytest
from launching import raised, run_cases
from tiny_trainers import RECIPES, After, language, train

shared = Path(sys.argv[2])
is_last_rank = int(os.environ["RANK"]) == int(os.environ["WORLD_SIZE"]) - 1


def whole(name, folder):
    return train(RECIPES[name](folder))


def killed(name, _folder):
    """Dies in the save of step 4, with the model written and only one older checkpoint."""
    trainer = RECIPES[name](shared / name, save_total_limit=1)
    save = trainer._save_optimizer_and_scheduler

    def die_or_save(folder):
        if trainer.state.global_step == 4 and trainer.is_world_process_zero():
            os.kill(os.getpid(), signal.SIGKILL)
        save(folder)

    trainer._save_optimizer_and_scheduler = die_or_save
    trainer.train(resume_from_checkpoint=True)


def terminated(name, _folder):
    """One rank gets SIGTERM in step 1, which is not one to be saved."""
    trainer = RECIPES[name](shared / name)
    if is_last_rank:
        trainer.add_callback(After(1, lambda _: os.kill(os.getpid(), signal.SIGTERM)))
    with pytest.raises(SystemExit) as ending:
        trainer.train(resume_from_checkpoint=True)
    return [ending.value.code, trainer.state.global_step]


def resumed(name, _folder):
    before = sorted(path.name for path in (shared / name).glob("checkpoint-*"))
    return {"from": before, **train(RECIPES[name](shared / name))}


def failing(place, folder):
    """One rank has an exception in this method, where the stock trainer's others would wait."""

    def fail(*_, **_options):
        raise KeyError("trouble")

    trainer = language(folder, load_best_model_at_end=True)
    if trainer.is_world_process_zero():
        setattr(trainer, place, fail)
    return raised(trainer.train)


def refused(what, folder):
    if what == "shards":
        return raised(language, folder, extra={"shards": 1})
    return raised(language, folder, use_cpu=False)


def case(text):
    function, argument = text.split(":")
    return lambda folder: globals()[function](argument, folder.with_name(f"{function}-{argument}"))


if __name__ == "__main__":
    run_cases({text: case(text) for text in sys.argv[3:]})
