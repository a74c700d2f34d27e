"""The data sets of recipe_sweep.py: three unlike tasks, each as prompts with their answers."""

import csv
import json
import random
from pathlib import Path

Pair = tuple[str, str]

HELD_OUT = 300
SWEPT_INTENTS = 41  # The other 36 are three sets of 12, on which the defaults are checked afterwards.


def read_intents(file: Path) -> list[Pair]:
    with file.open(newline="", encoding="utf-8") as rows:
        return [(row["text"].strip(), row["category"]) for row in csv.DictReader(rows)]


def intent_order(pairs: list[Pair]) -> list[str]:
    intents = sorted({intent for _, intent in pairs})
    random.Random(0).shuffle(intents)
    return intents


def labels(banking77: Path, size: int) -> tuple[list[Pair], list[Pair]]:
    """A question to a bank, and its intent: one of 12 in a small set, and one of 41 in a large one."""
    train, test = read_intents(banking77 / "train.csv"), read_intents(banking77 / "test.csv")
    intents = intent_order(train)[: 12 if size < 1000 else SWEPT_INTENTS]
    draw = random.Random(1)
    return (
        draw.sample([pair for pair in train if pair[1] in intents], size),
        draw.sample([pair for pair in test if pair[1] in intents], HELD_OUT),
    )


def unswept_labels(banking77: Path, choice: int) -> tuple[list[Pair], list[Pair]]:
    """30 examples each of 12 intents that the sweep does not use, and all their test questions. `choice` is 0 to 2."""
    train, test = read_intents(banking77 / "train.csv"), read_intents(banking77 / "test.csv")
    intents = intent_order(train)[SWEPT_INTENTS + 12 * choice :][:12]
    draw = random.Random(2)
    examples = [pair for intent in intents for pair in draw.sample([p for p in train if p[1] == intent], 30)]
    return examples, [pair for pair in test if pair[1] in intents]


def booking(draw: random.Random) -> Pair:
    def town() -> str:
        start = draw.choice("Ash Bram Cal Dun Elm Fen Grey Hart Ing Kings Lang Mar Nor Oak Pen Red Stan Thorn Wes".split())
        return start + draw.choice("by ford ham ley mouth stead ton wick worth bridge".split())

    numbers = "one two three four five six seven eight nine".split()
    days = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split()
    seats, day, start, end = draw.randrange(9), draw.randrange(7), town(), town()
    count = draw.choice([numbers[seats], str(seats + 1)])
    party = draw.choice([f"{count} seats", f"a party of {count}", f"me plus {numbers[seats - 1]}" if seats else "just me"])
    when = draw.choice([f"on {days[day]}", f"{days[day]}, not {days[day - 3]}", f"the day after {days[day - 1]}"])
    route = draw.choice([f"{start} to {end}", f"to {end} from {start}", f"{end}, leaving {start}", f"into {end}"])
    parts = [party, when, route]
    draw.shuffle(parts)
    return "; ".join(parts), json.dumps({"to": end, "seats": seats + 1, "day": days[day][:3]})


def extraction(size: int) -> tuple[list[Pair], list[Pair]]:
    """A made-up request for coach seats, and its facts as JSON."""
    draw = random.Random(3)
    pairs = list(dict.fromkeys(booking(draw) for _ in range(2 * (size + HELD_OUT))))
    return pairs[HELD_OUT:][:size], pairs[:HELD_OUT]


def free_text(plays: Path, size: int) -> tuple[list[Pair], list[Pair]]:
    """A line of a play, and the line after it. No line is used twice."""
    lines = [line for line in plays.read_text(encoding="utf-8").splitlines() if len(line) > 25]
    pairs = list(zip(lines[0::2], lines[1::2]))
    random.Random(4).shuffle(pairs)
    return pairs[HELD_OUT:][:size], pairs[:HELD_OUT]


def write(file: Path, pairs: list[Pair]) -> None:
    with file.open("w", newline="", encoding="utf-8") as out:
        csv.writer(out, lineterminator="\n").writerows([("prompt", "completion"), *pairs])
