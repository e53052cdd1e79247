"""Trains with default settings on a spreadsheet of a few SNIPS rows, beside a plain baseline.

With --new-intent, it first trains without that intent, and then adds it with --init-from.
"""

import argparse
import json
import random
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import openpyxl
from snips_baseline import Baseline

import loras_keras as lk
from loras_keras.data import Example

SCORES = ("intent_accuracy", "frame_accuracy", "slot_f1", "auroc", "tree_ece_calibrated")


def write_sheet(rows: Sequence[Example], path: Path) -> Path:
    book = openpyxl.Workbook()
    book.active.append(["Utterance", "Intent"])
    for row in rows:
        text = row.utterance
        for slot in reversed(row.tree.slots):
            value = text[slot.start : slot.end]
            text = f"{text[: slot.start]}[{value}]({slot.name}){text[slot.end :]}"
        book.active.append([text, row.tree.name])
    book.save(path)
    return path


def train(rows: Sequence[Example], model: Path, *flags: str | Path) -> float:
    """Returns the minutes that the whole command takes."""
    began, sheet = time.monotonic(), write_sheet(rows, model.with_suffix(".xlsx"))
    subprocess.run(["loras", "train", sheet, "--out", model, *flags], check=True)
    return (time.monotonic() - began) / 60


def show(name: str, scores: dict[str, Any], **more: float) -> None:
    found = {key: scores[key] for key in SCORES if key in scores} | more
    print(name, json.dumps({key: round(value, 4) for key, value in found.items()}), flush=True)


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--rows", type=int, default=300)
    options.add_argument("--seed", type=int, default=0, help="chooses the rows")
    options.add_argument("--split", default="test")
    options.add_argument("--new-intent")
    options.add_argument("--smoothing", help="in place of the default")
    given = options.parse_args()
    rows = random.Random(given.seed).sample(lk.data.read("snips", "train"), given.rows)
    scored = lk.data.read("snips", given.split)
    with tempfile.TemporaryDirectory() as scratch:
        first, second = Path(scratch, "first"), Path(scratch, "second")
        flags = ["--smoothing", given.smoothing] if given.smoothing else []
        minutes = train([row for row in rows if row.tree.name != given.new_intent], first, *flags)
        if not given.new_intent:
            scores = lk.evaluate(lk.Parser.load(first), scored)
            show("parser", scores, minutes=minutes)
            print(
                "recall", {name: round(own["recall"], 3) for name, own in scores["intents"].items()}
            )
            show("baseline", Baseline.tuned(rows, lk.data.read("snips", "valid")).scores(scored))
            return
        old = [row for row in scored if row.tree.name != given.new_intent]
        show("before, old intents", lk.evaluate(lk.Parser.load(first), old), minutes=minutes)
        minutes, parser = train(rows, second, "--init-from", first), lk.Parser.load(second)
        show("after, old intents", lk.evaluate(parser, old), minutes=minutes)
        scores = lk.evaluate(parser, scored)
        show("after, all intents", scores, new_recall=scores["intents"][given.new_intent]["recall"])


if __name__ == "__main__":
    main()
