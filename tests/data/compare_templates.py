#!/usr/bin/env python3
"""Writes chats with each template in a folder, by Stagecoach and by `transformers`, and reports any difference.

    python tests/data/compare_templates.py build/stagecoach FOLDER
"""

import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from transformers.utils.chat_template_utils import render_jinja_template

SPECIAL = {"bos_token": "<s>", "eos_token": "</s>"}
CONFIG = {"model_type": "llama", "vocab_size": 256, "hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1,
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


def renderings(template: str, chat: dict) -> set[str]:
    texts = set()
    for form in spellings(chat):
        try:
            texts.add(render_jinja_template([form["messages"]], form.get("tools"), None, template, **SPECIAL)[0][0])
        except Exception:  # A template may raise anything.
            pass
    return texts


def judge(command: list[str], texts: set[str], name: str) -> str:
    ours = subprocess.run(command, capture_output=True, text=True)
    if ours.returncode != 0:
        needed = {"tools": "Finds a", "calls": "Bath", "reasoning": "Hmm."}.get(name)
        if not texts:
            return "both refuse"
        if "does not write" in ours.stderr and not any(needed in t and (name != "calls" or "Finds a" in t and t.count("Bath") > 2) for t in texts):
            return "refused, as the template leaves it out"
        return f"FAULT: {ours.stderr}"
    text = bytes(map(int, ours.stdout.split())).decode()
    if text not in texts:
        return f"FAULT: {text!r} is none of {texts!r}"
    preview = subprocess.run([*command, "--preview", "1", "--seq-len", "65536"], capture_output=True, text=True).stdout
    targets = "".join(re.findall(r"\[\[(.*?)\]\](?!\])", preview.split("[[ ]]", 1)[-1], re.DOTALL))
    if "GIVEN" in targets or targets.count("LEARNT") != text.count("LEARNT"):
        return f"FAULT in the targets: {preview}"
    return "same"


def main() -> int:
    stagecoach, folder = sys.argv[1:]
    results: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as work:
        Path(work, "config.json").write_text(json.dumps(CONFIG))
        Path(work, "tokenizer_config.json").write_text(json.dumps(SPECIAL))
        for path in sorted(Path(folder).glob("*.jinja")):
            for name, chat in CHATS.items():
                Path(work, "chat.jsonl").write_text(json.dumps(chat))
                command = [stagecoach, "tokenize", "--model", work, "--data", f"{work}/chat.jsonl", "--chat-template", str(path)]
                result = judge(command, renderings(path.read_text(encoding="utf-8"), chat), name)
                if result.startswith("FAULT"):
                    print(f"{path.name}, {name}: {result}")
                results["FAULT" if result.startswith("FAULT") else result] += 1
    print(dict(results))
    return 1 if results["FAULT"] else 0


if __name__ == "__main__":
    sys.exit(main())
