#!/usr/bin/env python3
"""Compares training a classifier and `embed` with PyTorch, and tokenizing with `tokenizers`, on BANKING77 and two cores.

docs/performance.md has the method.
"""
import argparse
import csv
import json
import os
import tempfile
import time
from pathlib import Path

from measuring import Result, best_size, flags, output_of, peer, spread, table
from huggingface_hub import hf_hub_download

BATCH_SIZE = 32
# Each model's timed steps of training, and the files that it embeds.
MODELS = {"sentence-transformers/all-MiniLM-L6-v2": (40, "train.csv"), "google-bert/bert-base-uncased": (10, "test.csv")}
TOKENIZERS = {"WordPiece": "google-bert/bert-base-uncased", "Unigram": "FacebookAI/xlm-roberta-base"}
TOKENIZED_COPIES = 20


def seconds_of(command: list[str]) -> float:
    before = time.perf_counter()
    output_of(command)
    return time.perf_counter() - before


def folder_of(model: str) -> Path:
    """Where Stagecoach has downloaded it. Given the name, it would first wait for the hub's answer."""
    return Path(hf_hub_download(model, "config.json", local_files_only=True)).parent


def tokenizing(a: argparse.Namespace, model: str, scratch: Path) -> dict[str, str]:
    header, _, rows = (a.banking77 / "train.csv").read_text().partition("\n")
    data = scratch / "copies.csv"
    data.write_text(header + "\n" + rows * TOKENIZED_COPIES)
    command = [str(a.stagecoach), "tokenize", *flags(data=data, columns="text=text,label=category", preview=1)]
    output_of([*command, *flags(model=model)])
    ratios = []
    for _ in range(a.rounds):
        ours = 1 / seconds_of([*command, *flags(model=folder_of(model))])
        ratios.append(ours / peer("tokenizers", "peer_tokenizer.py", [str(folder_of(model) / "tokenizer.json"), str(data)]).speed)
    return {"speed over that of `tokenizers`": spread(ratios)}


def compare(a: argparse.Namespace, model: str, scratch: Path) -> dict[str, str]:
    steps, texts = MODELS[model][0], a.banking77 / MODELS[model][1]
    common, report, vectors = flags(model=model, precision=a.precision), scratch / "report.json", scratch / "vectors.npy"
    with texts.open(newline="") as file:
        count = sum(1 for _ in csv.DictReader(file))

    def our_training() -> tuple[float, int]:
        data = flags(data=a.banking77 / "train.csv", columns="text=text,label=category", batch_size=BATCH_SIZE, steps=steps + 1, report=report)
        output_of([str(a.stagecoach), "train", "--no-save", *common, *data])
        figures = json.loads(report.read_text())
        return steps * BATCH_SIZE / sum(step["seconds"] for step in figures["steps"][1:]), figures["per_rank"][0]["peak_rss_bytes"]

    def our_embedding() -> float:
        vectors.unlink(missing_ok=True)
        return count / seconds_of([str(a.stagecoach), "embed", *flags(model=folder_of(model), precision=a.precision, data=texts, out=vectors)])

    def their(data: Path, **settings: int) -> Result:
        return peer(f"PyTorch with {settings}", "peer_encoder.py", [model, str(data), *flags(precision=a.precision, **settings)])

    training = [(*our_training(), their(a.banking77 / "train.csv", batch_size=BATCH_SIZE, steps=steps)) for _ in range(a.rounds)]
    size, first = best_size(lambda size: their(texts, batch_size=size), 256, None, least=32)
    embedding = [(our_embedding(), (their(texts, batch_size=size) if index else first).speed) for index in range(a.rounds)]
    return {
        "training speed over PyTorch's": spread([ours / theirs.speed for ours, _, theirs in training]),
        "training's peak memory over PyTorch's": spread([peak / theirs.peak_bytes for _, peak, theirs in training]),
        "examples a second": spread([ours for ours, _, _ in training], 0),
        "`embed`'s speed over PyTorch's": spread([ours / theirs for ours, theirs in embedding]),
        "texts a second": spread([ours for ours, _ in embedding], 0),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stagecoach", type=Path)
    parser.add_argument("banking77", type=Path, help="a folder with train.csv and test.csv")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--precision", choices=["f32", "bf16"], default="bf16")
    a = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.pop(name, None)
    with tempfile.TemporaryDirectory() as scratch:
        columns = {model.split("/")[1]: compare(a, model, Path(scratch)) for model in MODELS}
        kinds = {kind: tokenizing(a, model, Path(scratch)) for kind, model in TOKENIZERS.items()}
    print(f"Median (least-most) of {a.rounds} rounds.\n\n{table(a.precision, columns)}\n\n{table('tokenizer', kinds)}")


if __name__ == "__main__":
    main()
