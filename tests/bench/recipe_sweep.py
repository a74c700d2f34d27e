#!/usr/bin/env python3
"""Trains and scores points of the sweep behind the default recipe (docs/fine-tuning.md), on one thread each.

    python tests/bench/recipe_sweep.py build/stagecoach BANKING77_FOLDER PLAYS.txt < POINTS

A line of POINTS is MODEL METHOD TASK EXAMPLES RATE BATCH EPOCHS, such as `smollm2 lora labels 300 1e-3 8 4`. Each is
printed again with its validation loss, its exact match in percent, and its seconds of CPU time.
"""

import json
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import recipe_tasks

# ChatML is SmolLM2's template without its default system turn, which would only make every example longer.
MODELS = {
    "smollm2": ["--model", "HuggingFaceTB/SmolLM2-135M-Instruct", "--as-chat", "--chat-template", "chatml"],
    "distilgpt2": ["--model", "distilbert/distilgpt2"],
}
METHODS = {"full": [], "lora": ["--lora-rank", "16"]}


def output_of(command: list[str]) -> str:
    return subprocess.run([*command, "--threads", "1"], check=True, capture_output=True, text=True).stdout


def measure(stagecoach: str, banking77: Path, plays: Path, point: str) -> str:
    model, method, task, examples, rate, batch, epochs = point.split()
    size = int(examples)
    training, held_out = {
        "labels": lambda: recipe_tasks.labels(banking77, size),
        "json": lambda: recipe_tasks.extraction(size),
        "text": lambda: recipe_tasks.free_text(plays, size),
    }[task]()
    steps = int(epochs) * math.ceil(size / int(batch))
    start = os.times().children_user
    with tempfile.TemporaryDirectory() as work:
        recipe_tasks.write(Path(work, "train.csv"), training)
        recipe_tasks.write(Path(work, "test.csv"), held_out)
        output_of([stagecoach, "train", *MODELS[model], *METHODS[method], "--data", f"{work}/train.csv",
                   "--lr", rate, "--batch-size", batch, "--microbatch-size", batch, "--epochs", epochs,
                   "--lr-schedule", "linear", "--min-lr", "0", "--warmup-steps", str(steps // 16),
                   "--train-tokens", "auto", "--save-every", "0", "--out", f"{work}/run"])
        # Answers are not held to the labels here, so that a model that has not learnt them shows.
        scoring = [] if task == "text" else ["--generate", "--labels", "none"]
        result = json.loads(output_of([stagecoach, "eval", "--model", f"{work}/run/model", *MODELS[model][2:3],
                                       "--data", f"{work}/test.csv", "--json", *scoring]))
    match = f"{100 * result['exact_match']:.1f}" if scoring else "-"
    return f"{point}  {result['loss']:.4f} {match} {os.times().children_user - start:.0f}"


if __name__ == "__main__":
    for line in sys.stdin:
        print(measure(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]), line.strip()), flush=True)
