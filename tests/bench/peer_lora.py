#!/usr/bin/env python3
"""Times `transformers` with `peft` on prompts and completions, and prints examples/s as one line of JSON.

It computes on two threads, under bf16 with a bfloat16 base and autocast, with rank 16 on all linear layers. A batch is
sorted by length, and each microbatch is padded only to its own longest example,
which is less padding than the usual trainer makes.
"""
import argparse
import json
import resource
import time
from pathlib import Path

import torch
import transformers
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
IGNORED = -100


def padded(rows: list[list[int]], filler: int) -> torch.Tensor:
    return torch.nn.utils.rnn.pad_sequence([torch.tensor(row) for row in rows], batch_first=True, padding_value=filler)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("data", type=Path)
    parser.add_argument("--precision", choices=["f32", "bf16"], required=True)
    for name in ("batch-size", "microbatch-size", "steps"):
        parser.add_argument(f"--{name}", type=int, required=True)
    a = parser.parse_args()
    torch.set_num_threads(2)
    tokenizer = AutoTokenizer.from_pretrained(a.model)
    model = AutoModelForCausalLM.from_pretrained(a.model, dtype=torch.bfloat16 if a.precision == "bf16" else torch.float32, attn_implementation="sdpa")
    model = get_peft_model(model, LoraConfig(r=16, lora_alpha=32, target_modules="all-linear")).eval()  # no dropout
    params = [p for p in model.parameters() if p.requires_grad]
    optimizer = torch.optim.AdamW(params, lr=2e-4, fused=True)

    examples = []
    for record in map(json.loads, a.data.read_text().splitlines()):
        prompt, completion = (tokenizer.encode(record[key], add_special_tokens=False) for key in ("prompt", "completion"))
        completion.append(tokenizer.eos_token_id)
        examples.append((prompt + completion, [IGNORED] * len(prompt) + completion))

    seconds = []
    for step in range(a.steps + 1):
        start = time.perf_counter()
        batch = sorted(examples[step * a.batch_size : (step + 1) * a.batch_size], key=lambda example: len(example[0]))
        targets = sum(label != IGNORED for _, labels in batch for label in labels)
        for first in range(0, len(batch), a.microbatch_size):
            ids, labels = zip(*batch[first : first + a.microbatch_size])
            # Padding on the right needs no mask under causal attention, which keeps the fused kernel in use.
            with torch.autocast("cpu", torch.bfloat16, enabled=a.precision == "bf16"):
                loss = model(padded(ids, 0), labels=padded(labels, IGNORED), num_items_in_batch=targets, use_cache=False).loss
            loss.backward()
        torch.nn.utils.clip_grad_norm_(params, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        seconds.append(time.perf_counter() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(json.dumps({"speed": a.steps * a.batch_size / sum(seconds[1:]), "peak_bytes": peak}))


if __name__ == "__main__":
    main()
