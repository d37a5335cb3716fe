"""The cases of `test_gpu.py`: `gpu.py FOLDER SHARED DEVICE TRANSPORT CASE...`.

DEVICE is `cuda`, or `cpu` in a rehearsal. TRANSPORT is `gloo`, which lets ranks share a GPU, or
`default` for what a run chooses. Runs that are stopped keep their checkpoints in SHARED.
"""

import functools
import os
import signal
import sys
from pathlib import Path

import numpy as np
import tiny
import torch
import torch.distributed as dist
from launching import run_cases
from tiny import SHARDS, Convolutional, Llama, Odd, Recipe, changed, sharding

import samestep as ss
from samestep import _native
from samestep.torch import Collator, Run, digest

SHARED = Path(sys.argv[2])
DEVICE = sys.argv[3]
TRANSPORT = sys.argv[4]

STOPPED_AFTER = 3


def moved(model, run):
    return model.to(run.device)


def moved_as_bf16(model, run):
    return model.to(run.device, torch.bfloat16)


def under_autocast(self, model, batch, step):
    with torch.autocast(DEVICE, torch.bfloat16):
        return Llama.loss(self, model, batch, step)


PINNED = {"num_workers": 2, "pin_memory": DEVICE == "cuda"}
BY_TOKENS = {"collate_fn": Collator(), "batch_size": 3, "micro_batch_tokens": 14}

LOOPS = {
    "perceptron": changed(Recipe, wrap=moved),
    "convolutional": changed(Convolutional, wrap=moved, loading=PINNED),
    "odd parameters": changed(Odd, wrap=moved),
    "llama": changed(Llama, wrap=moved),
    "bf16 llama": changed(Llama, wrap=moved_as_bf16, loading=BY_TOKENS),
    "autocast llama": changed(Llama, wrap=moved, loss=under_autocast),
    "fsdp llama": changed(Llama, wrap=sharding(lambda model: list(model.model.layers))),
}


def stop_after(steps):
    if steps == STOPPED_AFTER:
        os.kill(os.getpid(), signal.SIGTERM)


def train_loop(name, folder, on_step):
    def after_step(step):
        on_step(step.number + 1)

    return tiny.ending(tiny.train(folder, LOOPS[name], device=DEVICE, after_step=after_step))


def plain_trainer(folder, **options):
    """It needs no library beyond transformers and accelerate."""
    import transformers

    from samestep.transformers import Trainer

    arguments = transformers.TrainingArguments(
        str(folder),
        per_device_train_batch_size=2,
        num_train_epochs=2,
        learning_rate=1e-2,
        logging_steps=1,
        disable_tqdm=True,
        **options,
    )
    transformers.set_seed(0)
    data = {"train_dataset": Llama().dataset(), "data_collator": Collator()}
    return Trainer(Llama().model(None), arguments, **data, shards=SHARDS)


def sft_trainer(folder, **options):
    import tiny_trainers

    return tiny_trainers.supervised(folder, **options)


TRAINERS = {
    "Trainer": plain_trainer,
    "bf16 Trainer": functools.partial(plain_trainer, bf16=True),
    "bf16 SFTTrainer": functools.partial(sft_trainer, bf16=True),
}


def train_trainer(name, folder, on_step):
    import transformers

    class OnStep(transformers.TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            on_step(state.global_step)

    trainer = TRAINERS[name](folder, use_cpu=DEVICE == "cpu")
    trainer.add_callback(OnStep())
    trainer.train(resume_from_checkpoint=True)
    assert trainer.model.device.type == DEVICE

    lines = trainer.state.log_history
    log = [[line["step"], line["loss"], line["grad_norm"]] for line in lines if "loss" in line]
    return {"digest": digest(trainer.model), "log": log}


def train(name, folder, on_step):
    return (train_loop if name in LOOPS else train_trainer)(name, folder, on_step)


def whole(name, folder):
    return train(name, folder, lambda steps: None)


def stopped(name, _folder):
    try:
        train(name, SHARED / name, stop_after)
    except SystemExit as ending:
        return ending.code
    return "it did not stop"


def resumed(name, _folder):
    steps = []
    result = train(name, SHARED / name, steps.append)
    return {"skipped": steps[0] - 1, "result": result}


def chosen(_, folder):
    """The device and the backend that a run takes when it is not told."""
    run = Run(folder)
    return [str(run.device), str(dist.get_backend())]


def sums(_, folder):
    """The shard counts at which the device's sum is not Rust's."""
    run = Run(folder, device=DEVICE)
    wrong = []
    for shards in range(1, 12):
        key = ss.Key(shards)
        rows = key.normal((shards, 37)) * np.exp(6 * key.child(0).normal((shards, 37)))
        own = range(run.rank, shards, run.world_size)
        values = {shard: torch.from_numpy(rows[shard]).to(run.device) for shard in own}
        total = ss.torch.sum_shards(values, shards=shards)
        assert total.device.type == DEVICE
        if total.cpu().numpy().tobytes() != _native.sum_rows(rows).tobytes():
            wrong.append(shards)
    return wrong


def losses(device, folder):
    """The losses and gradient norms of a model that draws nothing, so that devices can agree."""
    recipe = changed(Llama, wrap=lambda model, run: moved(model, run).eval())
    log = tiny.train(folder, recipe, device=DEVICE if device == "device" else "cpu")["log"]
    return [value for _, _, loss, norm, _ in log for value in (loss, norm)]


def checked(_, folder):
    """What `run.check` says of a model with dropout, and of one with a generator of its own."""
    run = Run(folder, shards=SHARDS, device=DEVICE)
    recipe = LOOPS["perceptron"]
    model = recipe.model(run)
    own = torch.Generator(run.device)

    def plain(batch):
        return model(batch[:, :5]).sum()

    def noisy(batch):
        return plain(batch) * torch.rand((), generator=own, device=run.device)

    return [bool(run.check(model, recipe.loader(run), loss)) for loss in (plain, noisy)]


def case(text):
    function, argument = text.split(":")
    return lambda folder: globals()[function](argument, folder.with_name(f"{function}-{argument}"))


if __name__ == "__main__":
    if TRANSPORT == "gloo":
        dist.init_process_group("gloo")
    run_cases({text: case(text) for text in sys.argv[5:]})
    if TRANSPORT == "gloo":
        dist.destroy_process_group()
