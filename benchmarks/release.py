"""The parser's training and parsing rates in this tree, beside those of a git revision.

Each measurement has a process of its own, and the two trees take turns. A ratio above 1 means that
this tree is faster. Prints Markdown. Use idle cores.
"""

import argparse
import io
import json
import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import Any

from loras_keras.utils.tables import markdown_table

ROOT = Path(__file__).resolve().parents[1]
# The epochs after the first must take long enough to time.
SIZES = {"tiny": {"rows": 1500, "epochs": 8}, "pretrained": {"rows": 256, "epochs": 3}}
RATES = {
    "whole_run": "training rows/s, the whole run",
    "later_epochs": "training rows/s, after the first epoch",
    "batches": "parsed rows/s, in batches",
    "single_rows": "parsed rows/s, one at a time",
}


def check_out(revision: str, folder: Path) -> Path:
    archive = subprocess.run(
        ["git", "archive", revision, "loras_keras"], cwd=ROOT, capture_output=True
    )
    if archive.returncode:
        sys.exit(f"error: could not read {revision}: {archive.stderr.decode().strip()}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder


def measure(tree: Path, job: dict[str, Any]) -> dict[str, float]:
    """Returns the rates of the package in `tree`."""
    worker = subprocess.run(
        [sys.executable, str(Path(__file__).with_name("release_worker.py")), json.dumps(job)],
        env={"TF_ENABLE_ONEDNN_OPTS": "1", **os.environ, "PYTHONPATH": str(tree)},
        capture_output=True,
        encoding="utf-8",
    )
    if worker.returncode:
        sys.exit(worker.stderr)
    package, rates = json.loads(worker.stdout.splitlines()[-1])
    if Path(package).resolve().parents[1] != tree.resolve():
        sys.exit(f"error: measured {package} in place of the package in {tree}")
    return rates


def compare(earlier: Path, job: dict[str, Any], rounds: int) -> list[list[str]]:
    """Returns a row for each rate: its median in each tree, and the ratios of the rounds."""
    rates: dict[Path, list[dict[str, float]]] = {earlier: [], ROOT: []}
    for turn in range(rounds):
        print(f"{job['backbone']}: round {turn + 1} of {rounds}", file=sys.stderr)
        for tree in (ROOT, earlier) if turn % 2 else (earlier, ROOT):
            rates[tree].append(measure(tree, job))
    rows = []
    for key, title in RATES.items():
        before, after = ([by_key[key] for by_key in rates[tree]] for tree in (earlier, ROOT))
        ratios = [new / old for old, new in zip(before, after, strict=True)]
        medians = (f"{statistics.median(values):,.1f}" for values in (before, after))
        ratio = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        rows.append([job["backbone"], title, *medians, ratio])
    return rows


def main(*argv: str) -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("revision")
    options.add_argument("--backbones", nargs="+", default=["tiny", "bart-fast"])
    options.add_argument("--data", default="demo", help="with training, validation and test rows")
    options.add_argument("--smoothing", help="in place of the default")
    options.add_argument("--rounds", type=int, default=3)
    arguments = options.parse_args(argv)
    if arguments.rounds < 1:
        options.error("--rounds should be 1 or more")
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        earlier = check_out(arguments.revision, Path(scratch))
        for backbone in arguments.backbones:
            job = {"data": arguments.data, "backbone": backbone}
            job |= SIZES["tiny" if backbone.startswith("tiny") else "pretrained"]
            job |= {"smoothing": arguments.smoothing} if arguments.smoothing else {}
            rows += compare(earlier, job, arguments.rounds)
    print(
        markdown_table(["backbone", "rate", arguments.revision, "this tree", "ratio (range)"], rows)
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
