#!/usr/bin/env python3
"""Times PyTorch at training a classifier or at embedding, on a CSV file of BANKING77, and prints one line of JSON.

It computes on two threads, without dropout, and each batch has texts of about one length, so there is hardly any padding.
"""
import argparse
import csv
import json
import resource
import time
from pathlib import Path

import torch
from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification, AutoTokenizer


def training_speed(a: argparse.Namespace, rows: list[dict[str, str]]) -> float:
    """Examples a second, on batches from evenly spaced quantiles of length, after two steps of warm-up."""
    tokenizer, labels = AutoTokenizer.from_pretrained(a.model), sorted({row["category"] for row in rows})
    config = AutoConfig.from_pretrained(a.model, num_labels=len(labels), hidden_dropout_prob=0, attention_probs_dropout_prob=0)
    model = AutoModelForSequenceClassification.from_pretrained(a.model, config=config).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
    rows = sorted(rows, key=lambda row: len(tokenizer.tokenize(row["text"])))
    # The second step still takes new pages, since the first makes the optimizer's state.
    warm_up = [len(rows) * 9 // 10] * 2
    starts = [*warm_up, *((len(rows) - a.batch_size) * (2 * step + 1) // (2 * a.steps) for step in range(a.steps))]
    seconds = []
    for start in starts:
        batch = rows[start : start + a.batch_size]
        inputs = tokenizer([row["text"] for row in batch], padding=True, return_tensors="pt")
        before = time.perf_counter()
        with torch.autocast("cpu", torch.bfloat16, enabled=a.precision == "bf16"):
            loss = model(**inputs, labels=torch.tensor([labels.index(row["category"]) for row in batch])).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1, foreach=True)
        optimizer.step()
        optimizer.zero_grad()
        seconds.append(time.perf_counter() - before)
    return a.steps * a.batch_size / sum(seconds[len(warm_up) :])


@torch.inference_mode()
def embedding_speed(a: argparse.Namespace, rows: list[dict[str, str]]) -> float:
    """Texts a second, with tokenizing but without loading the model, whose weights have the type of the precision."""
    tokenizer = AutoTokenizer.from_pretrained(a.model)
    model = AutoModel.from_pretrained(a.model, dtype=torch.bfloat16 if a.precision == "bf16" else torch.float32)
    model(**tokenizer(["warm up"], return_tensors="pt"))
    before = time.perf_counter()
    ids = sorted(tokenizer([row["text"] for row in rows])["input_ids"], key=len)
    for start in range(0, len(ids), a.batch_size):
        inputs = tokenizer.pad({"input_ids": ids[start : start + a.batch_size]}, return_tensors="pt")
        mask = inputs["attention_mask"].unsqueeze(-1)
        torch.nn.functional.normalize((model(**inputs).last_hidden_state * mask).sum(1).float() / mask.sum(1))
    return len(ids) / (time.perf_counter() - before)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("data", type=Path)
    parser.add_argument("--precision", choices=["f32", "bf16"], required=True)
    parser.add_argument("--batch-size", type=int, required=True)
    parser.add_argument("--steps", type=int, default=0, help="of training; 0 to embed")
    a = parser.parse_args()
    torch.set_num_threads(2)
    with a.data.open(newline="") as file:
        rows = list(csv.DictReader(file))
    speed = training_speed(a, rows) if a.steps else embedding_speed(a, rows)
    print(json.dumps({"speed": speed, "peak_bytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024}))


if __name__ == "__main__":
    main()
