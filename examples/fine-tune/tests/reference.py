"""Takes the trainer's first three steps with transformers and peft, and prints what they give.

    python reference.py EVERY MODEL RUN [MODEL RUN ...]

MODEL is a model's folder. RUN is a folder with `data.jsonl`, which has to fit into one step, and
two sets of adapters that the trainer wrote: `start`, before any step, and `end`, after three.
The output is a line of JSON for each run, with every EVERY-th logit of the first sample.
`all/transformers.rs` makes the runs, and calls this.
"""

import json
import sys
from pathlib import Path
from typing import Any

import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast

STEPS = 3
LEARNING_RATE = 0.001
IGNORED = -100


def tokenise(tokenizer: Any, prompt: str, completion: str) -> tuple[list[int], list[int]]:
    """A sample's tokens, and its labels."""
    tokens = tokenizer(prompt + completion).input_ids
    labels = list(tokens)
    for place, (alone, joined) in enumerate(zip(tokenizer(prompt).input_ids, tokens, strict=False)):
        if alone != joined:
            break
        labels[place] = IGNORED
    end = [] if tokens[-1] == tokenizer.eos_token_id else [tokenizer.eos_token_id]
    return tokens + end, labels + end


def train(model: Any, samples: list[tuple[list[int], list[int]]]) -> list[float]:
    """Each step's loss."""
    adapters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimiser: Any = torch.optim.AdamW(adapters, weight_decay=0.0)
    targets = sum(label != IGNORED for _, labels in samples for label in labels[1:])

    losses = []
    for step in range(STEPS):
        total = 0.0
        for tokens, labels in samples:
            inputs = torch.tensor([tokens])
            loss = model(inputs, labels=torch.tensor([labels]), num_items_in_batch=targets).loss
            loss.backward()
            total += loss.item()
        losses.append(total)

        torch.nn.utils.clip_grad_norm_(adapters, 1.0)
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * (1 - step / STEPS)
        optimiser.step()
        optimiser.zero_grad()
    return losses


def logits(model: Any, tokens: list[int], every: int) -> list[float]:
    with torch.no_grad():
        values = model(torch.tensor([tokens])).logits.flatten()[::every]
    return [round(value, 6) for value in values.tolist()]


def compute(folder: Path, run: Path, every: int) -> dict[str, Any]:
    # This class takes tokenizer.json as it is, as the trainer does.
    tokenizer = PreTrainedTokenizerFast.from_pretrained(folder)
    samples = []
    for line in (run / "data.jsonl").read_text(encoding="utf-8").splitlines():
        samples.append(tokenise(tokenizer, **json.loads(line)))
    tokens = samples[0][0]

    base = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    model = PeftModel.from_pretrained(base, run / "start", is_trainable=True)
    before = logits(model, tokens, every)
    losses = train(model, samples)
    after = logits(model, tokens, every)

    model.load_adapter(run / "end", "end")
    model.set_adapter("end")
    loaded = logits(model, tokens, every)
    return {"tokens": tokens, "losses": losses, "before": before, "after": after, "loaded": loaded}


def main() -> None:
    every, *paths = sys.argv[1:]
    for folder, run in zip(paths[::2], paths[1::2], strict=True):
        print(json.dumps(compute(Path(folder), Path(run), int(every))))


if __name__ == "__main__":
    main()
