"""Writes the source rows, the target rows and each domain's test rows as JSON lines."""

import random
from collections.abc import Sequence
from pathlib import Path

from loras_keras.data import Example, read
from loras_keras.parsing.data.holdout import hold_out, with_splits
from loras_keras.parsing.data.jsonl import to_json
from loras_keras.utils import atomic
from pipelines.loras_paper.study import Study

# The shares of the training rows that validate. Only Overnight has no validation split.
_TARGET_HOLDOUT, _SOURCE_HOLDOUT = 0.2, 0.05


def write_rows(path: Path, rows: Sequence[Example], **limits: int | None) -> None:
    """Keeps the splits that `limits` names, each sampled down to its limit if it has one."""
    kept = []
    for split, limit in limits.items():
        part = [row for row in rows if row.split == split]
        kept += random.Random(0).sample(part, limit) if limit and limit < len(part) else part
    atomic.write_text(path, "".join(to_json(row) + "\n" for row in kept))


def main() -> None:
    study = Study()
    limit = study.plan["rows"].get
    for data in dict.fromkeys(run["data"] for run in study.runs()):
        folder, names = study.prepared / data, study.params["data"][data]
        target = []
        for domain, name in names["target"].items():
            rows = hold_out(with_splits(read(name)), _TARGET_HOLDOUT, 0)
            if larger := names.get("validated_on", {}).get(domain):
                write_rows(folder / f"{domain}.jsonl", read(larger), valid=limit("test"))
            else:
                write_rows(folder / f"{domain}.jsonl", rows, test=limit("test"))
            target += rows
        write_rows(folder / "target.jsonl", target, train=limit("train"), valid=limit("valid"))
        if "source" in names:
            source = [row for name in names["source"] for row in read(name)]
            rows = hold_out(with_splits(source), _SOURCE_HOLDOUT, 0)
            write_rows(
                folder / "source.jsonl", rows, train=limit("train"), valid=limit("source_valid")
            )
