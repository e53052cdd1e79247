"""The parsing speed, size and memory of model folders, side by side. Prints Markdown.

Usage: backbones.py DATA MODEL..., where DATA has test rows. It needs Linux and idle cores.
"""

import json
import random
import statistics
import subprocess
import sys
from pathlib import Path

import loras_keras as lk
from loras_keras.utils.tables import markdown_table

ROUNDS, PARSED_ROWS, SINGLE_ROWS = 2, 512, 32
COLUMNS = {"batches": "rows/s in batches", "single_rows": "rows/s one at a time", "peak": "peak MB"}


def main(data: str, *models: str) -> None:
    rows = lk.data.read(data, "test")
    texts = [row.utterance for row in random.Random(0).sample(rows, min(PARSED_ROWS, len(rows)))]
    script = str(Path(__file__).with_name("backbones_worker.py"))
    figures: dict[str, list[dict[str, float]]] = {model: [] for model in models}
    for model in models * ROUNDS:
        command = [sys.executable, script, model, json.dumps([texts, texts[:SINGLE_ROWS]])]
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
        figures[model].append(json.loads(output.splitlines()[-1]))
    table = []
    for model, rounds in figures.items():
        size = sum(path.stat().st_size for path in Path(model).iterdir()) / 1e6
        medians = (statistics.median(by_key[key] for by_key in rounds) for key in COLUMNS)
        table.append([Path(model).name, *(f"{value:,.0f}" for value in (*medians, size))])
    print(markdown_table(["model", *COLUMNS.values(), "folder MB"], table))


if __name__ == "__main__":
    main(*sys.argv[1:])
