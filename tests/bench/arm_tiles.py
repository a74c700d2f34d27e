#!/usr/bin/env python3
"""Prints llvm-mca's estimate for the inner loop of each Arm tile, from the objects of a cross build."""
import argparse
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

CPUS = {"V1": "neoverse-v1", "V2": "neoverse-v2"}


class Tile(NamedTuple):
    engine: str
    source: str
    function: str
    instruction: str
    operations: int  # of one instruction


TILES = [
    Tile("f32", "panel_product", r"multiply_tile<.*Words\)0, 6ul, 4ul>", "fmla", 8),
    Tile("bfmmla", "arm/squares", r"multiply_squares<.*, 12ul>", "bfmmla", 32),
    Tile("sdot", "band_product", r"multiply_codes_tile<false, 6ul, 4ul>", "sdot", 32),
    Tile("i8mm", "arm/squares", r"multiply_squares<.*, 12ul>", "smmla", 64),
    Tile("widened", "band_product", r"multiply_codes_tile<true, 6ul, 2ul>", "sadalp", 32),
]


def output_of(*words: str | Path, text: str = "") -> str:
    return subprocess.run(words, input=text, check=True, stdout=subprocess.PIPE, text=True).stdout


def inner_loop(build: Path, tile: Tile) -> list[str]:
    """The shortest loop that has the tile's instruction, without its branch."""
    path = build / f"lib/kernels/CMakeFiles/stagecoach_kernels.dir/{tile.source}.cpp.o"
    loops: list[list[str]] = []
    for function in output_of("aarch64-linux-gnu-objdump", "-dC", "--no-show-raw-insn", path).split("\n\n"):
        if not re.search(tile.function, function.partition("\n")[0]):
            continue
        lines = {int(at, 16): text for at, text in re.findall(r"^ *([0-9a-f]+):\t(.*)$", function, re.MULTILINE)}
        for end, text in lines.items():
            if branch := re.match(r"b\.\w+\t([0-9a-f]+)", text):
                loops.append([line for at, line in lines.items() if int(branch[1], 16) <= at < end])
    return min((loop for loop in loops if any(line.startswith(tile.instruction) for line in loop)), key=len)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--mca", default="llvm-mca-19")
    parser.add_argument("--show", action="store_true", help="print the loops too")
    a = parser.parse_args()
    print("| engine | multiplying instructions / all | " + " | ".join(f"operations a cycle on {name}" for name in CPUS) + " |")
    print("|---" * (2 + len(CPUS)) + "|")
    for tile in TILES:
        loop = inner_loop(a.build, tile)
        count = sum(line.startswith(tile.instruction) for line in loop)
        rates = []
        for cpu in CPUS.values():
            report = output_of(a.mca, "-mtriple=aarch64", f"-mcpu={cpu}", "-iterations=1000", text="\n".join(loop))
            rates.append(f"{1000 * count * tile.operations / int(re.findall(r'Total Cycles: +([0-9]+)', report)[0]):.0f}")
        print(f"| `{tile.engine}` | {count} / {len(loop) + 1} | {' | '.join(rates)} |", *(loop if a.show else []), sep="\n")


if __name__ == "__main__":
    main()
