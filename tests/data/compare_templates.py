#!/usr/bin/env python3
"""Writes chats with each template in a folder, by Stagecoach and by `transformers`, and reports any difference.

Each learnt answer must follow the text and the ids that `transformers` gives for that turn's prompt.

    python tests/data/compare_templates.py build/stagecoach FOLDER
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tokenizers import Tokenizer
from transformers.utils.chat_template_utils import render_jinja_template

TOKENIZER = Path(__file__).parent.parent / "fixtures/tokenizers/chat/tokenizer.json"
SPECIAL = {"bos_token": "<s>", "eos_token": "</s>"}
CONFIG = {"model_type": "llama", "vocab_size": 320, "hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1,
          "num_attention_heads": 1, "max_position_embeddings": 65536}
PLACE = {"type": "string", "description": "A town, such as Évora", "enum": ["Bath", "York"]}
PARAMETERS = {"type": "object", "properties": {"to": PLACE, "seats": {"type": "integer", "description": "How many"}},
              "required": ["to"]}
TOOLS = [{"type": "function", "function": {"name": "fare", "description": "Finds a <fare>.", "parameters": PARAMETERS}}]
CALL = {"id": "abc123xyz", "type": "function", "function": {"name": "fare", "arguments": {"to": "Bath", "seats": 2}}}


def turn(role: str, content: str, **more: object) -> dict[str, object]:
    return {"role": role, "content": content, **more}


SYSTEM = turn("system", "GIVEN Be brief.")
FIRST = [turn("user", "GIVEN Is the café far?"), turn("assistant", "LEARNT Twelve miles.")]
SECOND = [turn("user", " GIVEN {{ 7 * 7 }}\n"), turn("assistant", 'LEARNT "49"\nor so. ')]
CALLING = [turn("user", "GIVEN To Bath?"), turn("assistant", "", tool_calls=[CALL]),
           turn("tool", "GIVEN 12", tool_call_id="abc123xyz", name="fare"), turn("assistant", "LEARNT 12 pence.")]
CHATS = {
    "one exchange": {"messages": FIRST},
    "system": {"messages": [SYSTEM, *FIRST]},
    "several turns": {"messages": [SYSTEM, *FIRST, *SECOND, *FIRST]},
    "tools": {"messages": [SYSTEM, *FIRST], "tools": TOOLS},
    "calls": {"messages": CALLING, "tools": TOOLS},
    "reasoning": {"messages": [t | {"reasoning_content": "Hmm."} if t["role"] == "assistant" else t for t in FIRST + SECOND]},
    "think tags": {"messages": [FIRST[0], turn("assistant", "<think>\nHmm.\n</think>\n\nLEARNT Yes.")] * 2},
}


def spellings(chat: dict) -> list[dict]:
    """The chat, and the other forms that some templates need, which Stagecoach finds by itself."""
    text = json.dumps(chat)
    arguments = json.dumps(CALL["function"]["arguments"])
    forms = [json.loads(form) for form in {text, text.replace(arguments, json.dumps(arguments))} | {
        text.replace("reasoning_content", key) for key in ("thinking", "reasoning")}]
    in_parts = [[t | {"content": [{"type": "text", "text": t["content"]}]} for t in form["messages"]] for form in forms]
    return forms + [chat | {"messages": messages} for messages in in_parts]


def renderings(template: str, chat: dict, prompts: bool = False) -> set[str]:
    texts = set()
    for form in spellings(chat):
        # A model that learns to reason is exported with this variable set.
        for variables in [{}, {"enable_thinking": True}] if "Hmm." in json.dumps(chat.get("whole", chat)) else [{}]:
            try:
                texts.add(render_jinja_template([form["messages"]], form.get("tools"), None, template,
                                                add_generation_prompt=prompts, **SPECIAL, **variables)[0][0])
            except Exception:  # A template may raise anything.
                pass
    return texts


def learnt_answers(preview: str) -> list[tuple[str, str]]:
    """The text before each run of targets, and that run."""
    answers = []
    for sample in re.split(r"^Example .*\n", preview, flags=re.MULTILINE)[1:]:
        text = re.sub(r"\\(.)", lambda escape: {"n": "\n", "t": "\t"}.get(escape[1], escape[1]),
                      "".join(line[2:] for line in sample.split("\n")))
        parts = re.split(r"\[\[(.*?)\]\](?!\])", text, flags=re.DOTALL)
        answers += [("".join(parts[:at]), parts[at]) for at in range(1, len(parts), 2)]
    return answers


def judge(command: list[str], template: str, chat: dict, name: str) -> str:
    texts = renderings(template, chat)
    ours = subprocess.run([*command, "--preview", "9"], capture_output=True, text=True)
    if ours.returncode != 0:
        needed = {"tools": "Finds a", "calls": "Bath", "reasoning": "Hmm."}.get(name)
        if not texts:
            return "both refuse"
        if "does not write" in ours.stderr and not any(needed in t and (name != "calls" or "Finds a" in t and t.count("Bath") > 2) for t in texts):
            return "refused, as the template leaves it out"
        return f"FAULT: {ours.stderr}"
    answers = learnt_answers(ours.stdout)
    turns = [at for at, message in enumerate(chat["messages"]) if message["role"] == "assistant"]
    if len(answers) != len(turns):
        return f"FAULT: {len(answers)} answers are learnt: {ours.stdout}"
    ids = " " + subprocess.run(command, capture_output=True, text=True).stdout.strip() + " "
    tokenizer = Tokenizer.from_file(str(TOKENIZER))
    for at, (before, answer) in zip(turns, answers):
        served = renderings(template, chat | {"messages": chat["messages"][:at], "whole": chat}, True)
        # Stagecoach adds the answer's header to a template that writes none, here and in a GGUF file.
        headless = "add_generation_prompt" not in template and any(before.startswith(prompt) for prompt in served)
        if before not in served and not headless:
            return f"FAULT: {before!r} is none of {served!r}"
        if f" {' '.join(map(str, tokenizer.encode(before, add_special_tokens=False).ids))} " not in ids:
            return f"FAULT in the ids of {before!r}"
        if "GIVEN" in answer or answer.count("LEARNT") != chat["messages"][at]["content"].count("LEARNT"):
            return f"FAULT in the targets: {ours.stdout}"
    return "same"


def main() -> int:
    stagecoach, folder = sys.argv[1:]
    results: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as work:
        Path(work, "config.json").write_text(json.dumps(CONFIG))
        Path(work, "tokenizer_config.json").write_text(json.dumps(SPECIAL))
        shutil.copy(TOKENIZER, work)
        for path in sorted(Path(folder).glob("*.jinja")):
            for name, chat in CHATS.items():
                Path(work, "chat.jsonl").write_text(json.dumps(chat))
                command = [stagecoach, "tokenize", "--model", work, "--data", f"{work}/chat.jsonl", "--chat-template", str(path)]
                result = judge(command, path.read_text(encoding="utf-8"), chat, name)
                if result.startswith("FAULT"):
                    print(f"{path.name}, {name}: {result}")
                results["FAULT" if result.startswith("FAULT") else result] += 1
    print(dict(results))
    return 1 if results["FAULT"] else 0


if __name__ == "__main__":
    sys.exit(main())
