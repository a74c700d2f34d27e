#!/usr/bin/env python3
"""Compares a step of GRPO with TRL's, on two cores. docs/performance.md has the method."""
import argparse
import json
import os
import random
import sys
import tempfile
from pathlib import Path

from measuring import LORA_MODEL, Result, best_size, flags, noted, output_of, peer, spread, table, words

PROMPTS, GROUP_SIZE = 8, 8
# A group's rewards then nearly always differ, so no backward pass is saved.
LENGTH_REWARD = f"#!{sys.executable}\nimport json, sys\nfor line in sys.stdin:\n    print(len(json.loads(line)['output']))\n"


def compare(a: argparse.Namespace, scratch: Path) -> dict[str, str]:
    draw, data, reward, report = random.Random(0), scratch / "prompts.jsonl", scratch / "reward.py", scratch / "report.json"
    data.write_text("".join(json.dumps({"prompt": "Write a story about:" + words(draw, 12)}) + "\n" for _ in range(PROMPTS * (a.steps + 1))))
    reward.write_text(LENGTH_REWARD)
    reward.chmod(0o755)
    common = flags(precision=a.precision, batch_size=PROMPTS, group_size=GROUP_SIZE, max_tokens=a.max_tokens)

    def ours() -> Result:
        own = flags(model=LORA_MODEL, data=data, reward=reward, lora_rank=16, lr=1e-6, steps=a.steps + 1, report=report)
        output_of([str(a.stagecoach), "train", "--no-save", *common, *own])
        figures = json.loads(report.read_text())
        seconds = sum(step["seconds"] for step in figures["steps"][1:])
        return noted("Stagecoach", Result(a.steps * PROMPTS * GROUP_SIZE / seconds, figures["per_rank"][0]["peak_rss_bytes"]))

    def theirs(size: int) -> Result:
        return peer(f"TRL at {size}", "peer_grpo.py", [LORA_MODEL, str(data), *common, *flags(microbatch_size=size, steps=a.steps)])

    size, first = best_size(theirs, PROMPTS * GROUP_SIZE, a.size, least=GROUP_SIZE)
    rounds = [(ours(), theirs(size) if index else first) for index in range(a.rounds)]
    return {
        "speed over TRL's": spread([one.speed / other.speed for one, other in rounds]),
        "peak memory over TRL's": spread([one.peak_bytes / other.peak_bytes for one, other in rounds]),
        "our answers a second": spread([one.speed for one, _ in rounds], 1),
        "TRL's microbatch size": str(size),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stagecoach", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--precision", choices=["f32", "bf16"], default="f32")
    parser.add_argument("--max-tokens", type=int, default=32)
    parser.add_argument("--steps", type=int, default=1, help="that are timed, after one of warm-up")
    parser.add_argument("--size", type=int, help="TRL's microbatch size, in place of a search")
    a = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.pop(name, None)
    with tempfile.TemporaryDirectory() as scratch:
        column = compare(a, Path(scratch))
    print(f"Median (least-most) of {a.rounds} rounds.\n\n{table(a.precision, {'GRPO': column})}")


if __name__ == "__main__":
    main()
