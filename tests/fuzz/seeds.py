#!/usr/bin/env python3
"""Writes a first corpus for each fuzz target into the given folder, from the tests' fixtures."""

import gzip
import json
import re
import struct
import sys
import zipfile
from pathlib import Path

FIXTURES = Path(__file__).parent.parent / "fixtures"
CHAT_LOOP = "{% for m in messages %}<{{ m.role }}>{{ m.content | trim }}<end>{% endfor %}{{ '<assistant>' if add_generation_prompt }}"
VARIABLES = "{% set s, n, xs, d, ms = 'a b', 7, [3, 1], {'a': [1.5]}, messages %}"
CALL = {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": "{}"}}], "thinking": "t", "weight": 1}
RECORDS = [
    {"messages": [{"role": "user", "content": [{"type": "text", "text": "a"}]}, CALL], "tools": [{"name": "f"}]},
    {"instruction": "a", "input": "b", "output": "c", "history": [["q", "a"]], "system": "s"},
    {"conversations": [{"from": "human", "value": "a"}, {"from": "gpt", "value": "b"}]},
    {"text": "some text", "a": None},
    {"input": {"messages": [{"role": "user", "content": "a"}]}, "preferred_output": [CALL], "non_preferred_output": [CALL]},
    {"prompt": "a", "completion": {"b": [1, None]}},
]


def shortened(path: Path) -> bytes:
    spec = json.loads(path.read_text(encoding="utf-8"))
    spec["model"]["merges"] = spec["model"]["merges"][:9]
    return json.dumps(spec, ensure_ascii=False, separators=(",", ":")).encode() + b"\0 the <x> inn"


def unzipped(path: Path) -> bytes:
    """With only the first rows of a long sheet, and a merged cell."""
    with zipfile.ZipFile(path) as book:
        parts = {name: book.read(name) for name in book.namelist() if "theme" not in name and "docProps" not in name}
    short = {name: re.sub(rb'<row r="\d\d.*?</row>', b"", xml, flags=re.DOTALL) for name, xml in parts.items()}
    whole = b"".join(name.encode() + b"\0" + xml + b"\0" for name, xml in short.items())
    return whole.replace(b"</sheetData>", b'</sheetData><mergeCells><mergeCell ref="B4:B5"/></mergeCells>')


def joined(folder: str, *names: str) -> bytes:
    return b"\0".join((FIXTURES / "tokenizers" / folder / name).read_bytes() for name in ["tokenizer_config.json", *names])


def main() -> None:
    cases = json.loads((FIXTURES / "jinja/answers.json").read_text())["cases"]
    header = json.dumps({name: {"dtype": name, "shape": [2, 2], "data_offsets": span} for name, span in
                         [("F32", [0, 16]), ("BF16", [16, 24]), ("F16", [24, 32])]} | {"__metadata__": {}}).encode()
    table = b'sep=;\r\nTitle\r\nprompt;completion;a\r\n"x ""y""\nz";0012;b\r\n'
    seeds = {
        "jinja": [(VARIABLES + source + CHAT_LOOP).encode() for source, _ in cases],
        "records": [b"\0" + json.dumps(record).encode() for record in RECORDS]
        + [b"\1" + json.dumps(RECORDS[:3], indent=1).encode(), b"\2" + table, b"\2" + gzip.compress(table),
           b"\3text\na\tb", b"\4some\r\ntext", b"\5" + (FIXTURES / "records/int64.npy").read_bytes(), b"\6" + b"a\0" * 9,
           b"\7" + (FIXTURES / "records/formula.xlsx").read_bytes(),
           b"\1" + json.dumps({"version": 1, "data": RECORDS[1:3]}).encode(),
           b"\2" + (FIXTURES / "records/mixed-numpy.csv").read_bytes()[:400],
           b"\x62a\n\"{'b': array(['x', None], dtype=object), 'c': (1.5, True)}\"\n"],
        "arrow": [path.read_bytes() for kind in ["*.parquet", "*.feather", "*.arrow"] for path in FIXTURES.rglob(kind)],
        "workbook": [unzipped(path) for path in FIXTURES.glob("records/*.xlsx")],
        "tokenizer_files": [joined("merge-list", "vocab.json", "merges.txt"), joined("sentence-piece", "tokenizer.model")],
        "safetensors": [struct.pack("<Q", len(header)) + header + bytes(32)],
        "tokenizer": [shortened(path) for path in FIXTURES.glob("tokenizers/*/tokenizer.json")],
    }
    for target, inputs in seeds.items():
        Path(sys.argv[1], target).mkdir(parents=True, exist_ok=True)
        for number, contents in enumerate(inputs):
            Path(sys.argv[1], target, f"seed-{number}").write_bytes(contents)


if __name__ == "__main__":
    main()
