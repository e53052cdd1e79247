"""Measures `loras train` with its defaults on few and on many of TOPv2's flat trees.

Prints Markdown. The memory needs Linux. Usage: many_rows.py [--rows N N] [--intents-only]
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import loras_keras as lk
from loras_keras.data import Example, Tree
from loras_keras.parsing.data.jsonl import to_json
from loras_keras.parsing.data.trees.canonical import in_form
from loras_keras.utils.tables import markdown_table

_LORAS = [sys.executable, "-c", "import _loras_launcher; _loras_launcher.main()"]
_TEST_ROWS = 2000


def flat_rows(split: str, intents_only: bool) -> list[Example]:
    rows = [row for row in lk.data.read("topv2", split) if str(row.tree).count("[IN:") == 1]
    random.Random(0).shuffle(rows)
    if intents_only:
        return [replace(row, tree=Tree(row.tree.label)) for row in rows]
    return in_form(rows, "decoupled")


def measure(rows: Sequence[Example]) -> tuple[float, float, float]:
    """Returns the seconds and peak megabytes of training, and the frame accuracy on test rows."""
    with tempfile.TemporaryDirectory() as scratch:
        data, model = Path(scratch, "rows.jsonl"), Path(scratch, "model")
        data.write_text("\n".join(map(to_json, rows)), "utf-8")
        began = time.perf_counter()
        process = subprocess.Popen([*_LORAS, "train", data, "--out", model])
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        if status:
            sys.exit("loras train failed")
        scores = json.loads(subprocess.check_output([*_LORAS, "evaluate", model, "--json"]))
    return seconds, usage.ru_maxrss * 1024 / 1e6, scores["frame_accuracy"]


def main(*argv: str) -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--rows", type=int, nargs="+", default=[10_000, 100_000])
    options.add_argument("--intents-only", action="store_true")
    arguments = options.parse_args(argv)
    train, test = (flat_rows(split, arguments.intents_only) for split in ("train", "test"))
    table = []
    for count in arguments.rows:
        seconds, megabytes, accuracy = measure(train[:count] + test[:_TEST_ROWS])
        cells = f"{seconds:,.0f}", f"{megabytes:,.0f}", f"{accuracy:.1%}"
        table.append([f"{len(train[:count]):,}", *cells])
    print(markdown_table(["Rows", "Seconds", "Peak MB", "Frame accuracy"], table))


if __name__ == "__main__":
    main(*sys.argv[1:])
