#!/usr/bin/env python3
"""Checks with TensorBoard's own reader that a run which goes back to a snapshot logs each step once."""
import json
import math
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

ORACLE = Path(__file__).resolve().parent.parent / "fixtures/oracle"
FIELDS = {"train/loss": "loss", "train/grad_norm": "grad_norm", "train/learning_rate": "lr", "train/reward_margin": "reward_margin"}


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        run = Path(scratch)
        command = [sys.argv[1], "train", "--model", str(ORACLE / "llama/model"), "--data", str(ORACLE / "dpo/pairs.jsonl")]
        command += "--batch-size 4 --lr 1e-3 --val-split 3 --eval-every 2 --save-every 3 --resume".split()
        command += ["--out", str(run), "--tensorboard", str(run / "board"), "--report", str(run / "report.json")]
        subprocess.run([*command, "--steps", "5"], check=True, capture_output=True)
        shutil.rmtree(run / "snapshots/step-00000005")
        subprocess.run([*command, "--steps", "8"], check=True, capture_output=True)

        report = json.loads((run / "report.json").read_text())
        expected = {tag: [(step["step"], step[field]) for step in report["steps"]] for tag, field in FIELDS.items()}
        expected["eval/loss"] = [(point["step"], point["loss"]) for point in report["validation"]]
        assert [step for step, _ in expected["train/loss"]] == list(range(1, 9))
        events = EventAccumulator(str(run / "board"), purge_orphaned_data=False).Reload()
        for tag, points in expected.items():
            for event, (step, value) in zip(events.Scalars(tag), points, strict=True):
                assert event.step == step and math.isclose(event.value, value, rel_tol=1e-6), (tag, event, step, value)
    print("TensorBoard reads each step once.")


if __name__ == "__main__":
    main()
