"""Trains and scores each run that has no scores yet. An interrupted run goes on."""

import hashlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import loras_keras as lk
from loras_keras.errors import InputError
from loras_keras.parsing.saved_rows import rows_folder
from pipelines.common.grid import Run
from pipelines.common.params import Values
from pipelines.common.provenance import code_of
from pipelines.common.stores import name_of
from pipelines.loras_paper import scoring
from pipelines.loras_paper.study import Study

# The paper has no augmentation or constraints on tags, and reads the text's own letter case.
_AS_PUBLISHED: Values = {
    "augment": 0,
    "constrained": False,
    "lowercase": False,
    "slot_edges": "legacy",
}


def trained_model(study: Study, stage: str, run: Run, settings: Values) -> Path:
    """The folder's name holds a hash, so that no run resumes with other rows, settings or code."""
    rows = study.prepared / run["data"] / f"{stage}.jsonl"
    recipe = json.dumps([settings, study.store.code and study.store.code["digest"]], sort_keys=True)
    digest = hashlib.sha256(rows.read_bytes() + recipe.encode())
    folder = study.models / f"{name_of(run)}-{stage}-{digest.hexdigest()[:8]}"
    if not folder.exists():
        # A few of TOPv2's rows have an empty slot.
        lk.train(rows, folder, resume=True, skip_invalid=True, **_AS_PUBLISHED | settings)
    return folder


def finish(study: Study, run: Run) -> None:
    """Trains a run, stores its scores, and only then deletes its models."""
    settings, source_model = study.settings(run), None
    if source := study.source_of(run):
        source_model = trained_model(study, "source", *source)
        settings["init_from"] = str(source_model)
    model = trained_model(study, "target", run, settings)
    folder, domains = study.prepared / run["data"], study.params["data"][run["data"]]["target"]
    tests = {domain: lk.data.read(folder / f"{domain}.jsonl") for domain in domains}
    measures = scoring.score(lk.Parser.load(model), lk.data.read(folder / "target.jsonl"), tests)
    measures["source_stage"] = source_model and scoring.training_summary(source_model)
    study.store.add(run, measures)
    _remove(model)
    if source_model and not study.shares_source(run):
        _remove(source_model)


def _remove(model: Path) -> None:
    shutil.rmtree(model)
    shutil.rmtree(rows_folder(model), ignore_errors=True)


def main(*names: str) -> None:
    """Trains the named runs, or else each unfinished one in a new process, to free its memory."""
    study = Study(code=code_of("loras_paper", "train"))
    runs = {name_of(run): run for run in study.runs()}
    for name in names:
        if name not in runs:
            raise InputError(f"there is no run {name}; the runs are {', '.join(runs)}")
        finish(study, runs[name])
    for name, run in runs.items():
        if not names and not study.store.find(run):
            print("Run", name, flush=True)
            command = [sys.executable, "-m", "pipelines", "loras_paper.train", name]
            if status := subprocess.run(command).returncode:
                sys.exit(status)
