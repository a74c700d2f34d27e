#!/usr/bin/env python3
"""Runs Stagecoach and PyTorch in turn on two cores, and prints their ratios. docs/performance.md has the method."""
import argparse
import array
import ctypes.util
import json
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
LORA_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LORA_BATCH = 16
PROMPTS, ANSWER_TOKENS = 128, 16


@dataclass(frozen=True)
class Workload:
    batch_size: int
    seq_len: int
    split: int  # The blocks on PyTorch's first rank that balance its pipeline.
    steps: int
    replicas: int = 1  # Ours. A head that is over half of the work leaves no balanced pipeline of two.


WORKLOADS = {
    "gpt-11m": Workload(16, 256, split=3, steps=3),
    "gpt2-124m": Workload(8, 256, split=9, steps=1),
    "llama-135m": Workload(8, 512, split=19, steps=1),
    "gemma3-67m": Workload(8, 512, split=18, steps=1, replicas=2),
    "qwen3.5-49m": Workload(8, 512, split=6, steps=1),
    "experts-28m": Workload(16, 256, split=2, steps=2),
}


@dataclass(frozen=True)
class Result:
    speed: float
    peak_bytes: int
    gflops: float = 0


def noted(label: str, result: Result) -> Result:
    print(f"  {label}: {result.speed:.1f} a second, {result.peak_bytes / 2**20:.0f} MiB", file=sys.stderr, flush=True)
    return result


def flags(**values: object) -> list[str]:
    return [word for name, value in values.items() for word in ("--" + name.replace("_", "-"), str(value))]


def output_of(command: list[str], **variables: str) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False, env=os.environ | variables)
    if done.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    return done.stdout


def tcmalloc() -> str:
    """The allocator that PyTorch is fastest with: its environment's copy, or the system's."""
    found = next(Path(sys.prefix, "lib").glob("libtcmalloc_minimal.so*"), None) or ctypes.util.find_library("tcmalloc_minimal")
    return str(found or sys.exit("PyTorch needs tcmalloc to be at its best. Install gperftools or libtcmalloc-minimal4."))


def peer(label: str, script: str, arguments: list[str]) -> Result:
    line = output_of([sys.executable, str(HERE / script), *arguments], LD_PRELOAD=tcmalloc()).splitlines()[-1]
    return noted(label, Result(**json.loads(line)))


def best_size(measure: Callable[[int], Result], most: int, known: int | None, least: int = 1) -> tuple[int, Result]:
    """Doubles the microbatch size for as long as that gains 2%, and returns the fastest."""
    if known:
        return known, measure(known)
    results = {least: measure(least)}
    while (size := 2 * max(results)) <= most:
        results[size] = measure(size)
        if results[size].speed < 1.02 * results[size // 2].speed:
            break
    return max(results.items(), key=lambda item: item[1].speed)


def spread(values: list[float], digits: int = 2) -> str:
    return f"{statistics.median(values):.{digits}f} ({min(values):.{digits}f}-{max(values):.{digits}f})"


def words(draw: random.Random, typical: int) -> str:
    known = "the coach left town at dawn with mail for every inn along that old road".split()
    return "".join(" " + word for word in draw.choices(known, k=1 + int(typical * draw.lognormvariate(0, 0.6))))


class Bench:
    """One precision."""

    def __init__(self, a: argparse.Namespace, scratch: Path, precision: str, peak_gflops: float) -> None:
        self.command, self.baseline, self.rounds = a.stagecoach.resolve(), a.baseline, a.rounds
        self.sizes = {mode: int(size) for mode, size in (word.split("=") for word in a.sizes)}
        self.scratch, self.precision, self.peak_gflops = scratch, precision, peak_gflops
        self.machine = "this host"
        self.baseline_flags = ["--no-save"] if a.baseline and "--no-save" in output_of([str(a.baseline), "train", "--help"]) else []

    def train(self, ranks: int, arguments: list[str], baseline: bool = False) -> dict[str, Any]:
        launcher = ["mpirun", "--allow-run-as-root", "--bind-to", "none", "-n", str(ranks)] if ranks > 1 else []
        command = [str(self.baseline), "train", *self.baseline_flags] if baseline else [str(self.command), "train", "--no-save", *flags(precision=self.precision)]
        output_of([*launcher, *command, *arguments, *flags(report=self.scratch / "report.json")])
        report = json.loads((self.scratch / "report.json").read_text())
        self.machine = f"{report['cpu']}, OpenBLAS kernel {report['blas_kernel']}"
        return report

    def over_baseline(self, mine: list[Result], measure: Callable[[], Result]) -> dict[str, str]:
        return {"speed over the baseline build": spread([result.speed / measure().speed for result in mine])} if self.baseline else {}

    def pretraining(self, name: str) -> dict[str, str]:
        work, folder, data = WORKLOADS[name], HERE / "workloads" / name, self.scratch / "tokens.bin"
        # As varied as the vocabulary allows, since a tied table's rows cost us for each distinct token.
        vocabulary = min(json.loads((folder / "config.json").read_text())["vocab_size"], 2**15)
        data.write_bytes(array.array("H", random.Random(0).choices(range(vocabulary), k=2**16)).tobytes())
        sizes = flags(batch_size=work.batch_size, seq_len=work.seq_len)

        def ours(label: str, ranks: int, extra: list[str], baseline: bool = False) -> Result:
            extra = extra + flags(replicas=min(ranks, work.replicas))
            report = self.train(ranks, flags(model=folder, data=data, token_dtype="uint16", steps=work.steps + 1) + ["--from-scratch"] + sizes + extra, baseline)
            peak = max(rank["peak_rss_bytes"] for rank in report["per_rank"])
            return noted(f"{label} ({report['schedule']}, {report['gflops']:.0f} GFLOP/s)", Result(report["tokens_per_second"], peak, report["gflops"]))

        pipeline_peaks: list[int] = []

        def theirs(mode: str, size: int) -> Result:
            settings = flags(mode=mode, precision=self.precision, microbatch_size=size, split=work.split, steps=work.steps)
            result = peer(f"PyTorch {mode} at {size}", "peer.py", [str(folder), str(data), *sizes, *settings])
            if mode == "1f1b":
                pipeline_peaks.append(result.peak_bytes)
            return result

        # The search for PyTorch's best settings is also its first round.
        best = {
            mode: best_size(lambda size, mode=mode: theirs(mode, size), work.batch_size // 2, self.sizes.get(mode))
            for mode in ("threads", "1f1b", "ddp")
        }
        fastest = max(best, key=lambda mode: best[mode][1].speed)
        rounds = [(ours("Stagecoach", 2, []), best["1f1b"][1], best[fastest][1])]
        for _ in range(self.rounds - 1):
            pipeline = theirs("1f1b", best["1f1b"][0])
            mine = ours("Stagecoach", 2, [])
            rounds.append((mine, pipeline, pipeline if fastest == "1f1b" else theirs(fastest, best[fastest][0])))
        baseline = self.over_baseline([mine for mine, _, _ in rounds], lambda: ours("baseline", 2, [], True))
        # One rank has no pipeline to fill, so a quarter of the batch shows its speed.
        short = flags(batch_size=work.batch_size // 4, microbatch_size=work.batch_size // 8)
        scaling = [ours("2 threads", 1, short + flags(threads=2)).speed / ours("1 thread", 1, short + flags(threads=1)).speed for _ in rounds]
        return {
            "speed over PyTorch's 1F1B": spread([mine.speed / pipeline.speed for mine, pipeline, _ in rounds]),
            "speed over PyTorch's fastest mode": spread([mine.speed / other.speed for mine, _, other in rounds]),
            **baseline,
            "percent of the cores' peak": spread([100 * mine.gflops / (2 * self.peak_gflops) for mine, _, _ in rounds], 0),
            "fullest rank's memory over 1F1B's": spread([mine.peak_bytes / min(pipeline_peaks) for mine, _, _ in rounds]),
            "two threads over one": spread(scaling),
            "our tokens/s": spread([mine.speed for mine, _, _ in rounds], 0),
            "PyTorch's fastest mode": f"{fastest}, microbatch {best[fastest][0]}",
        }

    def lora(self) -> dict[str, str]:
        draw = random.Random(0)
        data, steps = self.scratch / "examples.jsonl", 3
        data.write_text("".join(json.dumps({"prompt": words(draw, 50), "completion": words(draw, 20)}) + "\n" for _ in range(LORA_BATCH * (steps + 1))))

        def ours(baseline: bool = False) -> Result:
            report = self.train(2, flags(model=LORA_MODEL, data=data, lora_rank=16, batch_size=LORA_BATCH, epochs=1, shuffle="off") + ([] if baseline else ["--no-chat"]), baseline)
            speed = steps * LORA_BATCH / sum(step["seconds"] for step in report["steps"][1:])
            return noted("baseline" if baseline else "Stagecoach", Result(speed, sum(rank["peak_rss_bytes"] for rank in report["per_rank"]), report["gflops"]))

        def theirs(size: int) -> Result:
            return peer(f"peft at {size}", "peer_lora.py", [LORA_MODEL, str(data), *flags(precision=self.precision, batch_size=LORA_BATCH, microbatch_size=size, steps=steps)])

        size, first = best_size(theirs, LORA_BATCH, self.sizes.get("peft"))
        rounds = [(ours(), theirs(size) if index else first) for index in range(self.rounds)]
        return {
            "speed over PyTorch's fastest mode": spread([mine.speed / other.speed for mine, other in rounds]),
            **self.over_baseline([mine for mine, _ in rounds], lambda: ours(True)),
            "percent of the cores' peak": spread([100 * mine.gflops / (2 * self.peak_gflops) for mine, _ in rounds], 0),
            "PyTorch's fastest mode": f"peft, microbatch {size}",
        }

    def answering(self) -> dict[str, str]:
        draw, data = random.Random(0), self.scratch / "prompts.jsonl"
        data.write_text("".join(json.dumps({"prompt": words(draw, 12)}) + "\n" for _ in range(PROMPTS)))
        settings = flags(precision=self.precision, max_tokens=ANSWER_TOKENS)

        def ours() -> Result:
            start = time.perf_counter()
            output_of([str(self.command), "generate", "--as-chat", *flags(model=LORA_MODEL, data=data), *settings])
            return noted("Stagecoach", Result(PROMPTS / (time.perf_counter() - start), 0))

        def theirs(size: int) -> Result:
            return peer(f"transformers at {size}", "peer_generate.py", [LORA_MODEL, str(data), *settings, *flags(batch_size=size)])

        size, first = best_size(theirs, PROMPTS, self.sizes.get("generate"), least=16)
        ratios = [ours().speed / (theirs(size) if index else first).speed for index in range(self.rounds)]
        return {"speed over PyTorch's fastest mode": spread(ratios), "PyTorch's fastest mode": f"transformers, batch {size}"}


def table(precision: str, columns: dict[str, dict[str, str]]) -> str:
    lines = [[precision, *columns], ["---"] * (len(columns) + 1)]
    for row in dict.fromkeys(row for column in columns.values() for row in column):
        lines.append([row, *(column.get(row, "") for column in columns.values())])
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stagecoach", type=Path)
    parser.add_argument("--only", nargs="+", choices=[*WORKLOADS, "lora", "generate"], default=[*WORKLOADS, "lora", "generate"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--sizes", nargs="+", default=[], metavar="MODE=N", help="microbatch sizes that need no search: ddp=2 peft=4")
    native = "avx512_bf16" in Path("/proc/cpuinfo").read_text()
    parser.add_argument("--precision", nargs="+", choices=["f32", "bf16"], default=["f32", "bf16"] if native else ["f32"])
    parser.add_argument("--baseline", type=Path, help="another build's command, which runs with its default precision")
    a = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    # Each side's BLAS picks its own kernel: one that is named for another's sake can slow it.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.pop(name, None)

    header = output_of([str(a.stagecoach.parent / "tests/bench/kernel_bench"), "no row"])
    peaks = {precision: float(rate) for precision, rate in re.findall(r"(f32|bf16) ([\d.]+)", header)}
    torch = output_of([sys.executable, "-c", "import torch; print(torch.__version__, 'with', 'MKL' if torch.backends.mkl.is_available() else 'OpenBLAS')"])
    for precision in a.precision:
        with tempfile.TemporaryDirectory() as scratch:
            bench, columns = Bench(a, Path(scratch), precision, peaks[precision]), {}
            for name in a.only:
                print(name, precision, file=sys.stderr, flush=True)
                columns[name] = bench.pretraining(name) if name in WORKLOADS else bench.lora() if name == "lora" else bench.answering()
        print(f"\nTwo cores of {bench.machine}, each with a peak of {peaks[precision]:.0f} GFLOP/s; PyTorch {torch.strip()}.")
        print(f"Median (least-most) of {a.rounds} rounds.\n\n{table(precision, columns)}", flush=True)


if __name__ == "__main__":
    main()
