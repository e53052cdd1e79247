"""Writes the rows of each stage, and the test rows of each domain, as JSON lines."""

import random
from collections.abc import Sequence
from pathlib import Path

from loras_keras.data import Example, read
from loras_keras.parsing.data.holdout import with_validation
from loras_keras.parsing.data.jsonl import to_json
from paper.study import Study

HOLDOUT = 0.2  # of Overnight, which has no validation split


def write(path: Path, rows: Sequence[Example], limits: dict[str, int | None]) -> None:
    """Keeps the splits that `limits` names, each sampled down to its limit if it has one."""
    kept = []
    for split, limit in limits.items():
        own = [row for row in rows if row.split == split]
        kept += random.Random(0).sample(own, limit) if limit and limit < len(own) else own
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(to_json(row) + "\n" for row in kept), "utf-8")


def main() -> None:
    study = Study()
    most = study.plan["rows"].get
    for data in dict.fromkeys(run.data for run in study.runs()):
        folder, parts = study.prepared / data, study.params["data"][data]
        targets = {
            domain: with_validation(read(name), HOLDOUT, 0)
            for domain, name in parts["target"].items()
        }
        limits = {"train": most("train"), "valid": most("valid")}
        write(folder / "target.jsonl", [row for rows in targets.values() for row in rows], limits)
        for domain, rows in targets.items():
            write(folder / f"{domain}.jsonl", rows, {"test": most("test")})
        if "source" in parts:
            rows = with_validation([row for name in parts["source"] for row in read(name)], 0.05, 0)
            write(
                folder / "source.jsonl",
                rows,
                {"train": most("train"), "valid": most("source_valid")},
            )


if __name__ == "__main__":
    main()
