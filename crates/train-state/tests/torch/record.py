"""Writes adamw.json: what torch's AdamW and clip_grad_norm_ make of some random gradients.

The options are those of `tests/all/adamw.rs`. Run it from anywhere, with torch installed.
"""

import json
from pathlib import Path

import torch

SIZES = {"bias": 2, "expert": 3, "head": 2, "matrix": 4}
RATES = [0.01, 0.05, 0.1, 0.1, 0.07, 0.0, 0.03, 0.01]
# The gradients' scale in each step: over and under the norm to clip to, and down to epsilon.
SCALES = [3.0, 0.1, 1e-7, 50.0, 0.2, 1.0, 0.01, 2.0]
EXPERT_SKIPS = {0, 3, 4}


def listed(tensors: dict[str, torch.Tensor]) -> dict[str, list[float]]:
    return {name: tensor.tolist() for name, tensor in tensors.items()}


def draw(size: int, scale: float) -> torch.Tensor:
    """Values that F16 and BF16 both hold exactly, times the scale."""
    return torch.randint(-100, 100, (size,)).double() / 64 * scale


def record(*, with_options: bool) -> dict[str, object]:
    """In float64, so that each narrower dtype is compared with the exact rule."""
    torch.manual_seed(0)
    weights = {name: draw(size, 1.0) for name, size in SIZES.items()}
    start = listed(weights)

    if with_options:
        groups = [
            {"params": [weights["matrix"], weights["expert"]]},
            {"params": [weights["bias"]], "weight_decay": 0.0, "eps": 1e-3},
            {"params": [weights["head"]], "betas": (0.0, 0.5), "factor": 3.0},
        ]
        optimizer = torch.optim.AdamW(groups, betas=(0.8, 0.95), eps=1e-6, weight_decay=0.1)
    else:
        optimizer = torch.optim.AdamW(weights.values())

    steps = []
    for index, (rate, scale) in enumerate(zip(RATES, SCALES, strict=True)):
        gradients = {name: draw(size, scale) for name, size in SIZES.items()}
        if with_options and index in EXPERT_SKIPS:
            del gradients["expert"]
        step: dict[str, object] = {"rate": rate, "gradients": listed(gradients)}

        for name, weight in weights.items():
            weight.grad = gradients.get(name)
        for group in optimizer.param_groups:
            group["lr"] = rate * group.get("factor", 1.0)
        max_norm = 1.5 if with_options else float("inf")
        step["norm"] = torch.nn.utils.clip_grad_norm_(weights.values(), max_norm).item()
        optimizer.step()
        steps.append(step | {"weights": listed(weights)})
    return {"start": start, "steps": steps}


runs = {
    "torch": torch.__version__,
    "defaults": record(with_options=False),
    "options": record(with_options=True),
}
Path(__file__).with_name("adamw.json").write_text(json.dumps(runs) + "\n")
