"""Trains BART on a spreadsheet of a few SNIPS rows, beside a plain baseline.

With --new-intent, it first trains without that intent, and then adds it with --init-from.
"""

import argparse
import importlib.util
import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import openpyxl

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
    shown = {key: scores[key] for key in SCORES if key in scores} | more
    print(name, json.dumps({key: round(value, 4) for key, value in shown.items()}), flush=True)


def show_baseline(rows: Sequence[Example], scored: Sequence[Example]) -> None:
    if not importlib.util.find_spec("sklearn_crfsuite"):
        print("Skipping the baseline, since sklearn-crfsuite is not installed.")
        return
    from snips_baseline import Baseline

    show("baseline", Baseline.tuned(rows, lk.data.read("snips", "valid")).scores(scored))


def main(*argv: str) -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--rows", type=int, default=300)
    options.add_argument("--seed", type=int, default=0, help="chooses the rows")
    options.add_argument("--split", default="test")
    options.add_argument("--new-intent")
    options.add_argument("--smoothing", help="in place of the default")
    options.add_argument("--augment", help="in place of the default")
    arguments = options.parse_args(argv)
    rows = random.Random(arguments.seed).sample(lk.data.read("snips", "train"), arguments.rows)
    scored = lk.data.read("snips", arguments.split)
    with tempfile.TemporaryDirectory() as scratch:
        first, second = Path(scratch, "first"), Path(scratch, "second")
        flags = ["--backbone", "bart-fast"]
        flags += ["--smoothing", arguments.smoothing] if arguments.smoothing else []
        flags += ["--set", f"augment={arguments.augment}"] if arguments.augment else []
        minutes = train(
            [row for row in rows if row.tree.name != arguments.new_intent], first, *flags
        )
        if not arguments.new_intent:
            scores = lk.evaluate(lk.Parser.load(first), scored)
            show("parser", scores, minutes=minutes)
            recalls = {name: round(row["recall"], 3) for name, row in scores["intents"].items()}
            print("recall", recalls)
            show_baseline(rows, scored)
            return
        old = [row for row in scored if row.tree.name != arguments.new_intent]
        show("before, old intents", lk.evaluate(lk.Parser.load(first), old), minutes=minutes)
        minutes, parser = train(rows, second, "--init-from", first), lk.Parser.load(second)
        show("after, old intents", lk.evaluate(parser, old), minutes=minutes)
        scores = lk.evaluate(parser, scored)
        show(
            "after, all intents",
            scores,
            new_recall=scores["intents"][arguments.new_intent]["recall"],
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
