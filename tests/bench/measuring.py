"""What the benchmarks share: running either side, PyTorch's best settings, and tables of medians."""
import ctypes.util
import json
import os
import random
import statistics
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
LORA_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LORA_BATCH = 16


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


def table(precision: str, columns: dict[str, dict[str, str]]) -> str:
    lines = [[precision, *columns], ["---"] * (len(columns) + 1)]
    for row in dict.fromkeys(row for column in columns.values() for row in column):
        lines.append([row, *(column.get(row, "") for column in columns.values())])
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)
