"""A step of LoRA with transformers and peft, in float32, from adapters that Rust has written."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import torch
from huggingface_hub import snapshot_download
from job import Job, Request
from peft import LoraConfig, get_peft_model, set_peft_model_state_dict
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM


def download(request: Request) -> Job:
    """The result is the model's folder."""
    files = ["config.json", "model.safetensors"]
    return Job(work=lambda: snapshot_download(request["name"], allow_patterns=files), summarise=str)


@lru_cache(maxsize=1)
def training(folder: str, adapters: str, rank: int, learning_rate: float) -> tuple[Any, Any]:
    """The model and its optimiser. They are kept, so that each request takes the next step."""
    base = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    config = LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=["q_proj", "v_proj"])
    model = get_peft_model(base, config).train()
    set_peft_model_state_dict(model, load_file(adapters))
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    return model, torch.optim.AdamW(trained, lr=learning_rate, fused=True)


def step(request: Request) -> Job:
    """The result is the loss, and the norm of the gradients."""
    model, optimiser = training(
        request["model"], request["adapters"], request["lora_rank"], request["learning_rate"]
    )
    tokens = torch.tensor([request["tokens"]])

    def train() -> list[float]:
        loss = model(input_ids=tokens, labels=tokens, use_cache=False).loss
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        optimiser.zero_grad()
        return [loss.item(), norm.item()]

    return Job(work=train, summarise=list)


JOBS: dict[str, Callable[[Request], Job]] = {"download": download, "step": step}
