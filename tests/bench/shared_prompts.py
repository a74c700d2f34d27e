#!/usr/bin/env python3
"""Measures what sharing prefixes gains on BANKING77, on two cores. docs/performance.md has the method."""
import argparse
import csv
import json
import math
import os
import random
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from measuring import HERE, LORA_BATCH, LORA_MODEL, Result, best_size, flags, noted, output_of, spread, table, tcmalloc, words

PROMPTS = ("the template's own system prompt", "a system prompt that lists the labels")


class Bench:
    def __init__(self, a: argparse.Namespace, scratch: Path) -> None:
        self.a, self.scratch, self.train_csv = a, scratch, a.banking77 / "train.csv"
        with self.train_csv.open(newline="") as file:
            rows = list(csv.DictReader(file))
        labels = ", ".join(sorted({row["category"] for row in rows}))
        self.systems = dict(zip(PROMPTS, ([], flags(system=f"Answer with the intent of the customer's question, which is one of: {labels}."))))
        self.common = flags(model=LORA_MODEL, lora_rank=16, batch_size=LORA_BATCH, precision=a.precision)

    def banking(self, prompt: str) -> list[str]:
        return ["--as-chat", *flags(data=self.train_csv, columns="prompt=text,completion=category"), *self.systems[prompt]]

    def train(self, command: Path, ranks: int, arguments: list[str]) -> dict[str, Any]:
        launcher = ["mpirun", "--allow-run-as-root", "--bind-to", "none", "-n", str(ranks)] if ranks > 1 else []
        report = self.scratch / "report.json"
        output_of([*launcher, str(command), "train", *self.common, *arguments, *flags(report=report)])
        return json.loads(report.read_text())

    def speed(self, command: Path, ranks: int, arguments: list[str], steps: int) -> float:
        """Samples a second, after one step of warm-up."""
        unsaved = ["--no-save"] if "--no-save" in output_of([str(command), "train", "--help"]) else []
        report = self.train(command, ranks, [*arguments, *unsaved, *flags(steps=steps + 1)])
        speed = steps * LORA_BATCH / sum(step["seconds"] for step in report["steps"][1:])
        return noted(str(command), Result(speed, max(rank["peak_rss_bytes"] for rank in report["per_rank"]))).speed

    def over_baseline(self) -> dict[str, dict[str, str]]:
        draw, pairs, text = random.Random(0), self.scratch / "pairs.jsonl", self.scratch / "text.txt"

        def phrase(length: int) -> str:
            return "".join(" " + word for word in words(draw, 10**4).split()[:length])

        pairs.write_text("".join(json.dumps({"prompt": phrase(64), "chosen": phrase(15), "rejected": phrase(15)}) + "\n" for _ in range(3 * LORA_BATCH)))
        text.write_text(phrase(500) * 20)
        plain = ["--no-chat"]
        cases = {
            PROMPTS[0]: (1, self.banking(PROMPTS[0]), [], 8),
            PROMPTS[1]: (1, self.banking(PROMPTS[1]), [], 1),
            "the same on two ranks": (2, self.banking(PROMPTS[1]), [], 1),
            "DPO": (1, flags(data=pairs), plain, 2),
            "plain text": (1, flags(data=text, seq_len=64), [], 4),
        }
        columns = {}
        for name, (ranks, arguments, only_ours, steps) in cases.items():
            if self.a.only and not any(word in name for word in self.a.only):
                continue
            print(name, file=sys.stderr, flush=True)
            rounds = [
                (self.speed(self.a.stagecoach, ranks, arguments + only_ours, steps), self.speed(self.a.baseline, ranks, arguments, steps))
                for _ in range(self.a.rounds)
            ]
            columns[name] = {"speed over the baseline build": spread([ours / theirs for ours, theirs in rounds]), "samples a second": spread([ours for ours, _ in rounds], 1)}
        return columns

    def trl(self, prompt: str, size: int, setups: list[float]) -> Result:
        steps = 1 if self.systems[prompt] else 5
        settings = flags(precision=self.a.precision, batch_size=LORA_BATCH, microbatch_size=size, steps=steps)
        command = [sys.executable, str(HERE / "peer_trl.py"), LORA_MODEL, str(self.train_csv), *self.systems[prompt], *settings]
        figures = json.loads(output_of(command, LD_PRELOAD=tcmalloc()).splitlines()[-1])
        setups.append(figures.pop("setup_seconds"))
        return noted(f"TRL at {size}", Result(**figures))

    def whole_run(self, prompt: str) -> tuple[float, float]:
        """The seconds from the CSV file to a saved model, and that model's accuracy."""
        with tempfile.TemporaryDirectory() as out:
            start = time.perf_counter()
            self.train(self.a.stagecoach, 1, self.banking(prompt) + flags(steps=self.a.steps, out=out))
            seconds = time.perf_counter() - start
            scoring = flags(model=Path(out, "model"), data=self.a.banking77 / "test.csv", precision=self.a.precision)
            return seconds, json.loads(output_of([str(self.a.stagecoach), "eval", "--generate", "--json", *scoring]))["accuracy"]

    def over_trl(self, prompt: str, known_size: int | None) -> dict[str, str]:
        setups: list[float] = []
        size, first = best_size(lambda size: self.trl(prompt, size, setups), LORA_BATCH, known_size)
        rounds = [
            (self.speed(self.a.stagecoach, 1, self.banking(prompt), 6), (self.trl(prompt, size, setups) if index else first).speed)
            for index in range(self.a.rounds)
        ]
        column = {"a step's speed over TRL's": spread([ours / theirs for ours, theirs in rounds]), "TRL's microbatch size": str(size)}
        if not self.a.steps:
            return column
        seconds, accuracy = self.whole_run(prompt)
        theirs = [min(setups) + self.a.steps * LORA_BATCH / speed for _, speed in rounds]
        return column | {
            f"accuracy after {self.a.steps} steps, in percent": f"{100 * accuracy:.1f}",
            "our seconds from the CSV file": str(math.ceil(seconds)),
            "TRL's seconds, extrapolated": spread(theirs, 0),
            "TRL's time over ours": spread([other / seconds for other in theirs]),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stagecoach", type=Path)
    parser.add_argument("banking77", type=Path, help="a folder with train.csv and test.csv")
    parser.add_argument("--baseline", type=Path, help="compare with another build's command, and not with TRL")
    parser.add_argument("--only", nargs="+", metavar="WORD", help="with --baseline: the cases whose names hold one of these")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--precision", choices=["f32", "bf16"], default="f32")
    parser.add_argument("--steps", type=int, default=625, help="of the whole run; 0 for none")
    parser.add_argument("--sizes", nargs=2, type=int, default=[None, None], metavar="N", help="TRL's microbatch sizes, in place of a search")
    a = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.pop(name, None)
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(a, Path(scratch))
        columns = bench.over_baseline() if a.baseline else {prompt: bench.over_trl(prompt, size) for prompt, size in zip(PROMPTS, a.sizes)}
    print(f"Median (least-most) of {a.rounds} rounds.\n\n{table(a.precision, columns)}")


if __name__ == "__main__":
    main()
