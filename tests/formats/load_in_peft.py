#!/usr/bin/env python3
"""Trains an adapter of each kind, and requires that `peft` loads all of it and finds the same loss, as `transformers` does
for the merged model.

    python tests/formats/load_in_peft.py build/stagecoach
"""
import json
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import peft
import transformers

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "fixtures"))
from make_adapters import KINDS, NEWER, Kind, load_base
from make_oracle import ORACLE, load_folder, mean_loss, text_rows

WRAPPERS = ["gemma3-vision", "mistral3-vision", "qwen3.5-vision", "qwen3.5-moe-vision", "gemma4-moe-vision"]
MIXTURES = ["mixtral", "olmoe", "qwen3-moe", "lfm2-moe", "gpt-oss", *WRAPPERS[-2:]]
NEW = ["--lora-rank", "2"]
TABLES = [*NEW, "--lora-targets", "q_proj,embed_tokens,lm_head"]


def stagecoach(command: str, model: Path, *options: str) -> str:
    data = ["--data", str(ORACLE / "text.txt"), "--seq-len", "19", "--precision", "f32"]
    words = [sys.argv[1], command, "--model", str(model), *data, *options]
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout


def gap(kind: Kind, options: list[str], by_itself: bool) -> float:
    """With `by_itself`, `peft` chooses the class that it loads the base as."""
    with tempfile.TemporaryDirectory() as out:
        stagecoach("train", ORACLE / kind.base / "model", "--steps", "3", "--lr", "1e-2", "--out", out, *options)
        ours: float = json.loads(stagecoach("eval", Path(out, "model"), "--json"))["loss"]
        adapter = f"{out}/adapter"
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            warnings.filterwarnings("error", message=".*missing adapter keys")
            if by_itself:
                adapted = peft.AutoPeftModelForCausalLM.from_pretrained(adapter, experts_implementation="eager")
            else:
                adapted = peft.PeftModel.from_pretrained(load_base(kind), adapter)
        merged = load_folder(Path(out, "model"))
        return max(abs(mean_loss(model.eval(), text_rows()).item() - ours) for model in (adapted, merged))


def main() -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    runs = {
        name: (Kind(kind.base, {}, vocabulary=kind.vocabulary), ["--lora-init", f"{ORACLE}/peft-{name}/adapter"], False)
        for name, kind in KINDS.items()
        # Each release of `peft` reads only its own layout of LoRA on experts.
        if kind.continues and ("target_parameters" not in kind.settings or peft.__version__.startswith(kind.release))
    }
    runs |= {f"{base}, tables": (Kind(base, {}), TABLES, False) for base in ["qwen2", "qwen3", *WRAPPERS]}
    runs |= {base: (Kind(base, {}), NEW, False) for base in ["lfm2", "gemma4", *WRAPPERS, *MIXTURES]}
    for targets in ("experts", "all-linear,experts") if peft.__version__.startswith(NEWER) else ():
        runs |= {f"{base}, {targets}": (Kind(base, {}), [*NEW, "--lora-targets", targets], False) for base in MIXTURES}
    runs |= {f"{base}, by AutoPeftModelForCausalLM": (Kind(base, {}), NEW, True) for base in WRAPPERS}
    failed = False
    for name, run in runs.items():
        try:
            found = gap(*run)
            print(f"{name}: {found:.1e}")
            failed |= not found < 1e-5
        except (KeyError, RuntimeError, UserWarning, ValueError) as error:
            print(f"{name}: {error!r:.300}")
            failed = True
    sys.exit(failed)


if __name__ == "__main__":
    main()
