#!/usr/bin/env python3
"""Times `transformers` answering a file of prompts greedily, in batches that are sorted by length."""
import argparse
import json
import resource
import time
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data", type=Path)
    parser.add_argument("--precision", choices=["f32", "bf16"])
    parser.add_argument("--batch-size", type=int)
    parser.add_argument("--max-tokens", type=int)
    a = parser.parse_args()
    torch.set_num_threads(2)
    tokenizer = AutoTokenizer.from_pretrained(a.model, padding_side="left")
    model = AutoModelForCausalLM.from_pretrained(a.model, dtype=torch.bfloat16 if a.precision == "bf16" else torch.float32)
    chats = [[{"role": "user", "content": json.loads(line)["prompt"]}] for line in a.data.read_text().splitlines()]
    chats.sort(key=lambda chat: len(chat[0]["content"]))

    def answer(batch: list[list[dict[str, str]]], tokens: int) -> None:
        inputs = tokenizer.apply_chat_template(batch, add_generation_prompt=True, padding=True, return_tensors="pt", return_dict=True)
        with torch.inference_mode():
            model.generate(**inputs, max_new_tokens=tokens, do_sample=False)

    answer(chats[:2], 2)
    start = time.perf_counter()
    for first in range(0, len(chats), a.batch_size):
        answer(chats[first : first + a.batch_size], a.max_tokens)
    speed = len(chats) / (time.perf_counter() - start)
    print(json.dumps({"speed": speed, "peak_bytes": 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss}))


if __name__ == "__main__":
    main()
