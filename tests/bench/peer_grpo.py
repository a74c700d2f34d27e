#!/usr/bin/env python3
"""Times TRL's GRPOTrainer with `peft` on two threads, and prints one line of JSON.

Its loss and sampling are TRL's defaults. For speed it has no activation checkpointing, and a fused optimizer.
"""
import argparse
import json
import resource
import tempfile
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from peft import LoraConfig
from trl import GRPOConfig, GRPOTrainer

from peer_trl import Clock, fastest_settings


def length_reward(completions: list[list[dict[str, str]]], **_: Any) -> list[float]:
    return [float(len(answer[0]["content"])) for answer in completions]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("data", type=Path)
    parser.add_argument("--precision", choices=["f32", "bf16"], required=True)
    for name in ("batch-size", "group-size", "max-tokens", "microbatch-size", "steps"):
        parser.add_argument(f"--{name}", type=int, required=True)
    a = parser.parse_args()
    torch.set_num_threads(2)
    records = [{"prompt": [{"role": "user", "content": json.loads(line)["prompt"]}]} for line in a.data.read_text().splitlines()]

    clock = Clock()
    with tempfile.TemporaryDirectory() as out:
        settings = GRPOConfig(
            out,
            **fastest_settings(a.precision),
            num_generations=a.group_size,
            max_completion_length=a.max_tokens,
            per_device_train_batch_size=a.microbatch_size,
            gradient_accumulation_steps=a.batch_size * a.group_size // a.microbatch_size,
            max_steps=a.steps + 1,
        )
        lora = LoraConfig(r=16, lora_alpha=32, target_modules="all-linear")
        GRPOTrainer(a.model, length_reward, settings, train_dataset=Dataset.from_list(records), peft_config=lora, callbacks=[clock]).train()
    speed = a.steps * a.batch_size * a.group_size / (clock.times[-1] - clock.times[1])
    print(json.dumps({"speed": speed, "peak_bytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024}))


if __name__ == "__main__":
    main()
