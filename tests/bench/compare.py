#!/usr/bin/env python3
"""Runs Stagecoach and PyTorch in turn on two cores, and prints their ratios. docs/performance.md has the method."""
import argparse
import array
import json
import os
import random
import re
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from measuring import HERE, LORA_BATCH, LORA_MODEL, Result, best_size, flags, noted, output_of, peer, spread, table, words

PROMPTS, ANSWER_TOKENS = 128, 16
PEER, BASELINE = "PyTorch", "baseline"


@dataclass(frozen=True)
class Workload:
    batch_size: int
    seq_len: int
    steps: int
    split: int = 0  # The blocks on PyTorch's first rank that balance its pipeline.
    ranks: int = 2  # Ours.
    replicas: int = 1  # Ours. A head that is over half of the work leaves no balanced pipeline of two.
    lora_rank: int = 0
    modes: tuple[str, ...] = ("threads", "1f1b", "ddp")


WORKLOADS = {
    "gpt-11m": Workload(16, 256, steps=3, split=3),
    "gpt2-124m": Workload(8, 256, steps=1, split=9),
    "llama-135m": Workload(8, 512, steps=1, split=19),
    "gemma3-67m": Workload(8, 512, steps=1, split=18, replicas=2),
    "qwen3.5-49m": Workload(8, 512, steps=1, split=6),
    "experts-28m": Workload(16, 256, steps=2, split=2),
    "llama-1b": Workload(4, 256, steps=1, ranks=1, lora_rank=16, modes=("threads", "ddp")),
    # PyTorch holds so much for one sequence that two replicas do not fit in 24 GiB.
    "qwen3-0.6b": Workload(1, 2048, steps=1, ranks=1, lora_rank=16, modes=("threads",)),
}
# Published widths, with a few blocks and a vocabulary that is cut in proportion. `grouped` is for mixtures.
FAMILIES = {
    f"{name}-cut": Workload(4, 512, steps=1, ranks=1, lora_rank=16, modes=("threads", "grouped") if mixes else ("threads",))
    for name, mixes in {"qwen3.5-35b": True, "gemma4-e2b": False, "gemma4-26b": True, "lfm2-1.2b": False, "lfm2-8b": True, "gpt-oss-20b": True}.items()
}

Rounds = dict[str, list[Result]]


def speedup(rounds: Rounds, one: str, other: str) -> str:
    return spread([first.speed / second.speed for first, second in zip(rounds[one], rounds[other])])


class Bench:
    """PyTorch in one precision, against Stagecoach in the same, and perhaps also in int8."""

    def __init__(self, a: argparse.Namespace, scratch: Path, precisions: list[str], peak_gflops: dict[str, float]) -> None:
        self.command, self.baseline, self.rounds = a.stagecoach.resolve(), a.baseline, a.rounds
        self.sizes = {mode: int(size) for mode, size in (word.split("=") for word in a.sizes)}
        self.scratch, self.precisions, self.peak_gflops = scratch, precisions, peak_gflops
        self.machine = "this host"
        self.baseline_flags = ["--no-save"] if a.baseline and "--no-save" in output_of([str(a.baseline), "train", "--help"]) else []

    def train(self, side: str, ranks: int, arguments: list[str]) -> dict[str, Any]:
        """`side` is a precision, or BASELINE."""
        launcher = ["mpirun", "--allow-run-as-root", "--bind-to", "none", "-n", str(ranks)] if ranks > 1 else []
        command = [str(self.baseline), "train", *self.baseline_flags] if side == BASELINE else [str(self.command), "train", "--no-save", *flags(precision=side)]
        output_of([*launcher, *command, *arguments, *flags(report=self.scratch / "report.json")])
        report = json.loads((self.scratch / "report.json").read_text())
        self.machine = f"{report['cpu']}, OpenBLAS kernel {report['blas_kernel']}"
        return report

    def in_turn(self, sides: dict[str, Callable[[], Result]]) -> Rounds:
        rounds = [{name: measure() for name, measure in sides.items()} for _ in range(self.rounds)]
        return {name: [one[name] for one in rounds] for name in sides}

    def compare(self, ours: Callable[[str], Result], theirs: Callable[[], Result], trains: bool = True) -> tuple[Rounds, dict[str, str]]:
        sides = self.precisions + ([BASELINE] if self.baseline else [])
        rounds = self.in_turn({PEER: theirs} | {side: partial(ours, side) for side in sides})
        floats = self.precisions[0]
        rows = {f"{side}: speed over PyTorch's fastest mode": speedup(rounds, side, PEER) for side in self.precisions}
        if "int8" in rounds:
            rows[f"int8: speed over our {floats}"] = speedup(rounds, "int8", floats)
        if BASELINE in rounds:
            rows[f"{floats}: speed over the baseline build"] = speedup(rounds, floats, BASELINE)
        for side in self.precisions if trains else []:
            rows[f"{side}: percent of the cores' peak"] = spread([50 * one.gflops / self.peak_gflops[side] for one in rounds[side]], 0)
        return rounds, rows

    def workload(self, name: str) -> dict[str, str]:
        work, folder, data = (WORKLOADS | FAMILIES)[name], HERE / "workloads" / name, self.scratch / "tokens.bin"
        # As varied as the vocabulary allows, since a tied table's rows cost us for each distinct token.
        vocabulary = min(json.loads((folder / "config.json").read_text())["vocab_size"], 2**15)
        data.write_bytes(array.array("H", random.Random(0).choices(range(vocabulary), k=2**16)).tobytes())
        sizes = flags(batch_size=work.batch_size, seq_len=work.seq_len)
        if work.lora_rank:
            output_of([sys.executable, str(HERE / "random_weights.py"), str(folder), str(folder := self.scratch / name)])
        start = flags(lora_rank=work.lora_rank) if work.lora_rank else ["--from-scratch"]

        def ours(side: str, ranks: int = work.ranks, extra: tuple[str, ...] = ()) -> Result:
            job = flags(model=folder, data=data, token_dtype="uint16", steps=work.steps + 1, replicas=min(ranks, work.replicas))
            report = self.train(side, ranks, [*job, *start, *sizes, *extra])
            peak = max(rank["peak_rss_bytes"] for rank in report["per_rank"])
            return noted(" ".join([side, *extra[:2]]), Result(report["tokens_per_second"], peak, report["gflops"]))

        peaks: list[int] = []

        def theirs(mode: str, size: int) -> Result:
            settings = flags(mode=mode, precision=self.precisions[0], microbatch_size=size, split=work.split, steps=work.steps, lora_rank=work.lora_rank)
            result = peer(f"PyTorch {mode} at {size}", "peer.py", [str(folder), str(data), *sizes, *settings])
            peaks.append(result.peak_bytes)
            return result

        most = {mode: work.batch_size // (1 if mode in ("threads", "grouped") else 2) for mode in work.modes}
        best = {mode: best_size(partial(theirs, mode), most[mode], self.sizes.get(mode)) for mode in work.modes}
        fastest = max(best, key=lambda mode: best[mode][1].speed)
        rounds, rows = self.compare(ours, partial(theirs, fastest, best[fastest][0]))
        for side in self.precisions:
            rows[f"{side}: largest process over PyTorch's leanest"] = spread([one.peak_bytes / min(peaks) for one in rounds[side]])
            rows[f"{side}: tokens/s"] = spread([one.speed for one in rounds[side]], 0)
        for side in self.precisions if work.ranks > 1 else []:
            # One rank has no pipeline to fill, so a quarter of the batch shows its speed.
            short = flags(batch_size=work.batch_size // 4, microbatch_size=work.batch_size // 8)
            scaling = self.in_turn({threads: partial(ours, side, 1, ("--threads", threads, *short)) for threads in "12"})
            rows[f"{side}: two threads over one"] = speedup(scaling, "2", "1")
        return rows | {"PyTorch's fastest mode": f"{fastest}, microbatch {best[fastest][0]}"}

    def lora(self) -> dict[str, str]:
        draw = random.Random(0)
        data, steps = self.scratch / "examples.jsonl", 3
        data.write_text("".join(json.dumps({"prompt": words(draw, 50), "completion": words(draw, 20)}) + "\n" for _ in range(LORA_BATCH * (steps + 1))))

        def ours(side: str) -> Result:
            report = self.train(side, 2, flags(model=LORA_MODEL, data=data, lora_rank=16, batch_size=LORA_BATCH, epochs=1, shuffle="off") + ([] if side == BASELINE else ["--no-chat"]))
            speed = steps * LORA_BATCH / sum(step["seconds"] for step in report["steps"][1:])
            return noted(side, Result(speed, sum(rank["peak_rss_bytes"] for rank in report["per_rank"]), report["gflops"]))

        def theirs(size: int) -> Result:
            return peer(f"peft at {size}", "peer_lora.py", [LORA_MODEL, str(data), *flags(precision=self.precisions[0], batch_size=LORA_BATCH, microbatch_size=size, steps=steps)])

        size, _ = best_size(theirs, LORA_BATCH, self.sizes.get("peft"))
        return self.compare(ours, partial(theirs, size))[1] | {"PyTorch's fastest mode": f"peft, microbatch {size}"}

    def answering(self) -> dict[str, str]:
        draw, data = random.Random(0), self.scratch / "prompts.jsonl"
        data.write_text("".join(json.dumps({"prompt": words(draw, 12)}) + "\n" for _ in range(PROMPTS)))

        def ours(side: str) -> Result:
            start = time.perf_counter()
            command, precision = (self.baseline, "auto") if side == BASELINE else (self.command, side)
            output_of([str(command), "generate", "--as-chat", *flags(model=LORA_MODEL, data=data, precision=precision, max_tokens=ANSWER_TOKENS)])
            return noted(side, Result(PROMPTS / (time.perf_counter() - start), 0))

        def theirs(size: int) -> Result:
            return peer(f"transformers at {size}", "peer_generate.py", [LORA_MODEL, str(data), *flags(precision=self.precisions[0], max_tokens=ANSWER_TOKENS, batch_size=size)])

        size, _ = best_size(theirs, PROMPTS, self.sizes.get("generate"), least=16)
        return self.compare(ours, partial(theirs, size), trains=False)[1] | {"PyTorch's fastest mode": f"transformers, batch {size}"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stagecoach", type=Path)
    parser.add_argument("--only", nargs="+", choices=[*WORKLOADS, *FAMILIES, "lora", "generate"], default=[*WORKLOADS, "lora", "generate"])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--sizes", nargs="+", default=[], metavar="MODE=N", help="microbatch sizes that need no search: ddp=2 peft=4")
    fastest = "bf16" if "avx512_bf16" in Path("/proc/cpuinfo").read_text() else "f32"
    parser.add_argument("--precision", nargs="+", choices=["f32", "bf16", "int8"], default=["f32", fastest, "int8"], help=f"int8 is set against {fastest}")
    parser.add_argument("--baseline", type=Path, help="another build's command, which runs with its default precision")
    a = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    # Each side's BLAS picks its own kernel: one that is named for another's sake can slow it.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.pop(name, None)

    header = output_of([str(a.stagecoach.parent / "tests/bench/kernel_bench"), "no row"])
    peaks = {precision: float(rate) for precision, rate in re.findall(r"(f32|bf16|int8) ([\d.]+)", header)}
    torch = output_of([sys.executable, "-c", "import torch; print(torch.__version__, 'with', 'MKL' if torch.backends.mkl.is_available() else 'OpenBLAS')"])
    for floats in dict.fromkeys(fastest if precision == "int8" else precision for precision in a.precision):
        precisions = [floats, "int8"] if floats == fastest and "int8" in a.precision else [floats]
        with tempfile.TemporaryDirectory() as scratch:
            bench, columns = Bench(a, Path(scratch), precisions, peaks), {}
            for name in a.only:
                print(name, *precisions, file=sys.stderr, flush=True)
                columns[name] = bench.workload(name) if name in WORKLOADS | FAMILIES else bench.lora() if name == "lora" else bench.answering()
        rates = " and ".join(f"{peaks[precision]:.0f} in {precision}" for precision in precisions)
        print(f"\nTwo cores of {bench.machine}; PyTorch {torch.strip()}. A core's peak in GFLOP/s is {rates}.")
        print(f"Median (least-most) of {a.rounds} rounds.\n\n{table(f'PyTorch in {floats}', columns)}", flush=True)


if __name__ == "__main__":
    main()
