#!/usr/bin/env python3
"""Measures how busy two ranks stay, and how near the plan comes. docs/performance.md has the method."""
import argparse
import array
import contextlib
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from measuring import HERE, flags, output_of, spread, table
from two_hosts import TwoHosts


@dataclass(frozen=True)
class Case:
    workload: str
    options: str
    steps: int
    against_threads: bool = False
    slows_a_rank: bool = False
    gbits: float = 0  # Of the link between two hosts. Without one, the ranks share memory.


CASES = {
    "long-8k": Case("long-8k", "--batch-size 1 --seq-len 8192", 3, against_threads=True),
    "head-65k": Case("head-65k", "--batch-size 16 --seq-len 256", 6, against_threads=True),
    "llama-1b": Case("llama-1b", "--batch-size 4 --seq-len 256 --lora-rank 16", 2, against_threads=True),
    "gpt-11m": Case("gpt-11m", "--batch-size 16 --seq-len 256", 14),
    "gpt2-124m": Case("gpt2-124m", "--batch-size 8 --seq-len 256", 3),
    "llama-135m": Case("llama-135m", "--batch-size 8 --seq-len 512", 2),
    "half-speed": Case("gpt-11m", "--batch-size 16 --seq-len 256", 14, slows_a_rank=True),
    "tcp-stages": Case("gpt-11m", "--batch-size 16 --seq-len 256", 14, gbits=1),
    "tcp-replicas": Case("llama-small", "--batch-size 8 --microbatch-size 1 --seq-len 256 --replicas 2", 26, gbits=1),
}


@contextlib.contextmanager
def slowed_core(core: int) -> Iterator[None]:
    """A process that never waits takes half of the core."""
    with subprocess.Popen(["taskset", "-c", str(core), "sh", "-c", "while :; do :; done"]) as rival:
        try:
            yield
        finally:
            rival.kill()


def step_of(report: dict[str, Any], key: str) -> float:
    return float(statistics.median(step[key] for step in report["steps"][1:]))


def hidden_share(report: dict[str, Any], gbits: float, key: str, steps: int) -> float:
    wire = report["trained_parameters"] * 4 / 2 / (gbits * 1e9 / 8)
    # The rank that waits less is the slower one, which waits only for the link.
    return float(1 - min(rank[key] for rank in report["per_rank"]) / steps / wire)


def measure(command: str, case: Case, scratch: Path, rounds: int, precision: str) -> dict[str, str]:
    folder, data, written = HERE / "workloads" / case.workload, scratch / "tokens.bin", scratch / "report.json"
    vocabulary = min(json.loads((folder / "config.json").read_text())["vocab_size"], 2**15) if folder.exists() else 256
    data.write_bytes(array.array("H", random.Random(0).choices(range(vocabulary), k=2**17)).tobytes())
    model = flags(model=folder if folder.exists() else case.workload)
    if "--lora-rank" in case.options:
        output_of([sys.executable, str(HERE / "random_weights.py"), str(folder), str(scratch / case.workload)])
        model = flags(model=scratch / case.workload)
    elif folder.exists():
        model.append("--from-scratch")
    job = [*model, *case.options.split(), *flags(data=data, token_dtype="uint16", steps=case.steps, precision=precision)]

    def train(launcher: list[str], *more: str) -> dict[str, Any]:
        output_of([*launcher, command, "train", "--no-save", *job, *more, *flags(report=written)])
        return dict(json.loads(written.read_text()))

    figures: dict[str, list[float]] = {}
    with contextlib.ExitStack() as stack:
        launcher = stack.enter_context(TwoHosts(scratch, case.gbits)).mpirun() if case.gbits else []
        if case.slows_a_rank:
            stack.enter_context(slowed_core(max(os.sched_getaffinity(0))))
        for _ in range(rounds):
            report = train(launcher, *(flags(threads=1) if launcher else flags(ranks=2)))
            seconds = step_of(report, "seconds")
            ratios = [rank["planned_rss_bytes"] / rank["peak_rss_bytes"] for rank in report["per_rank"]]
            found = {
                "share of a step spent computing": step_of(report, "performance"),
                "planned over measured speed": seconds / report["planned_step_seconds"],
                "planned over measured memory, on the worse rank": max(ratios, key=lambda ratio: abs(ratio - 1)),
            }
            if case.against_threads:
                found["speed over one rank with two threads"] = step_of(train([]), "seconds") / seconds
            if report["replicas"] > 1:
                found["share of the reduce-scatter hidden"] = hidden_share(report, case.gbits, "sum_wait_seconds", case.steps)
                found["share of the all-gather hidden"] = hidden_share(report, case.gbits, "gather_wait_seconds", case.steps - 1)
            print(f"  {report['schedule']}, {seconds:.2f} s:", *(f"{value:.3f}" for value in found.values()), file=sys.stderr, flush=True)
            for name, value in found.items():
                figures.setdefault(name, []).append(value)
    return {name: spread(values) for name, values in figures.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stagecoach", type=Path)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES), help="the tcp cases need root")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--precision", default="auto")
    a = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    os.environ.pop("OPENBLAS_CORETYPE", None)
    columns = {}
    for name in a.only:
        print(name, file=sys.stderr, flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            columns[name] = measure(str(a.stagecoach.resolve()), CASES[name], Path(scratch), a.rounds, a.precision)
    print(f"Median (least-most) of {a.rounds} rounds.\n\n{table(a.precision, columns)}")


if __name__ == "__main__":
    main()
