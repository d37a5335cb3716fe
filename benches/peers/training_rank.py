"""One rank of the row `py_step`. It holds both sides' models, which start alike.

Each line of input names the side that is to take a step, and each line of output is its loss.
"""

import copy
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from typing import Any

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader
from transformers import LlamaConfig, LlamaForCausalLM

from samestep.torch import Loader, Run

SHARDS = 8
TOKENS = 256
STEPS = 1000


def make_model() -> Any:
    """3.3 million weights, and so 13 MB of gradients."""
    config = LlamaConfig(
        vocab_size=256,
        hidden_size=256,
        intermediate_size=688,
        num_hidden_layers=4,
        num_attention_heads=4,
        use_cache=False,
    )
    return LlamaForCausalLM(config)


def loss_share(model: Any, targets: int, batch: Any) -> Any:
    return model(**batch, num_items_in_batch=targets).loss


def our_steps(run: Run, model: Any, loader: Loader) -> Iterator[float]:
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    for step in loader:
        loss = step.backward(model, partial(loss_share, model, step.targets))
        run.clip_grad_norm(model, 1.0)
        optimizer.step()
        yield loss.item()


def ddp_steps(run: Run, model: Any, rows: Any) -> Iterator[float]:
    """DDP with accumulation, on the same samples."""
    ddp = DistributedDataParallel(model)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    batches = iter(DataLoader(rows[run.rank :: run.world_size]))
    accumulated = SHARDS // run.world_size
    while True:
        total = torch.zeros(())
        for index in range(accumulated):
            with ddp.no_sync() if index < accumulated - 1 else nullcontext():
                loss = ddp(**next(batches)).loss / accumulated
                loss.backward()
            total += loss.detach()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        dist.all_reduce(total)
        yield total.item() / run.world_size


def main() -> None:
    run = Run("unused", shards=SHARDS, device="cpu")
    model = make_model()
    tokens = torch.randint(64, (STEPS * SHARDS, TOKENS))
    rows = [{"input_ids": row, "labels": row} for row in tokens]
    sides = {
        "ddp": ddp_steps(run, copy.deepcopy(model), rows),
        "ours": our_steps(run, model, run.loader(rows, batch_size=1, shuffle=False)),
    }
    for line in sys.stdin:
        side = line.strip()
        # Only ours pays for deterministic kernels.
        torch.use_deterministic_algorithms(side == "ours")
        print(next(sides[side]), flush=True)


if __name__ == "__main__":
    main()
