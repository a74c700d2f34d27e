#!/usr/bin/env python3
"""Times `tokenizers` at loading a tokenizer.json and encoding a CSV file's texts, and prints one line of JSON."""
import argparse
import csv
import json
import resource
import time
from pathlib import Path

from tokenizers import Tokenizer

# Enough for all its threads, and few enough for the results to stay in the cache.
TEXTS_AT_ONCE = 4096


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokenizer")
    parser.add_argument("data", type=Path)
    a = parser.parse_args()
    with a.data.open(newline="") as file:
        texts = [row["text"] for row in csv.DictReader(file)]
    before = time.perf_counter()
    tokenizer = Tokenizer.from_file(a.tokenizer)
    for start in range(0, len(texts), TEXTS_AT_ONCE):
        tokenizer.encode_batch_fast(texts[start : start + TEXTS_AT_ONCE])
    print(json.dumps({"speed": 1 / (time.perf_counter() - before), "peak_bytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024}))


if __name__ == "__main__":
    main()
