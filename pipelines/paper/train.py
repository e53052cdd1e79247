"""Trains and scores each run that has no scores yet. An interrupted run goes on."""

import os
import shutil
import sys
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")

import hashlib
import json
import subprocess

import loras_keras as lk
from loras_keras.errors import InputError
from loras_keras.parsing.cli.startup import show_messages
from paper import scoring
from paper.study import Run, Study, Values


def trained(study: Study, run: Run, stage: str, settings: Values) -> Path:
    """The folder's name holds a hash, so changed rows or settings never resume an older run."""
    rows = study.prepared / run.data / f"{stage}.jsonl"
    digest = hashlib.sha256(rows.read_bytes() + json.dumps(settings, sort_keys=True).encode())
    folder = study.models / f"{run.name}-{stage}-{digest.hexdigest()[:8]}"
    if not folder.exists():
        lk.train(rows, folder, resume=True, **settings)
    return folder


def train_one(study: Study, run: Run) -> None:
    settings, source = study.settings(run), study.source_of(run)
    earlier = source and trained(study, source[0], "source", source[1])
    model = trained(
        study, run, "target", settings | ({"init_from": str(earlier)} if earlier else {})
    )
    folder, domains = study.prepared / run.data, study.params["data"][run.data]["target"]
    tests = {domain: lk.data.read(folder / f"{domain}.jsonl") for domain in domains}
    scores = scoring.score(lk.Parser.load(model), lk.data.read(folder / "target.jsonl"), tests)
    study.write(run, scores | {"source_stage": earlier and scoring.of_training(earlier)})
    shutil.rmtree(model)
    if earlier and not study.plan["shares_source"]:
        shutil.rmtree(earlier)


def main() -> None:
    """Each run gets a process of its own, which returns its memory. Arguments name runs."""
    study = Study()
    for folder in study.scores, study.models:
        folder.mkdir(parents=True, exist_ok=True)
    runs = {run.name: run for run in study.runs()}
    if len(sys.argv) == 1:
        for name in (name for name, run in runs.items() if not study.read(run)):
            print("Run", name, file=sys.stderr)
            if status := subprocess.run([sys.executable, "-m", "paper.train", name]).returncode:
                sys.exit(status)
        return
    show_messages()
    try:
        for name in sys.argv[1:]:
            if name not in runs:
                raise InputError(f"there is no run {name}; the runs are {', '.join(runs)}")
            train_one(study, runs[name])
    except InputError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
