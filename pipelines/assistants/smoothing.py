"""Trains the span parser with each smoothing method, and scores it on validation rows."""

import tempfile
from pathlib import Path

import loras_keras as lk
from pipelines.assistants.study import open_smoothing_scores, smoothing_runs, smoothing_settings
from pipelines.assistants.tasks import draw
from pipelines.common.grid import Run
from pipelines.common.params import Values, read_params
from pipelines.common.provenance import code_of

_MEASURES = "intent_accuracy", "frame_accuracy", "tree_ece_raw"


def main(*methods: str) -> None:
    params = read_params()
    store = open_smoothing_scores(params, code_of("assistants", "smoothing"))
    scores_of = store.finishing(lambda run: train(params, run))
    for run in smoothing_runs(params):
        if run["method"] in methods or not methods:
            frames = scores_of(run)["frame_accuracy"]
            print(f"{run['task']}, {run['method']}, sample {run['seed']}: {frames:.1%} of frames")


def train(params: Values, run: Run) -> Values:
    task = draw(params["tasks"][run["task"]], run["seed"])
    settings = smoothing_settings(params, run)
    with tempfile.TemporaryDirectory() as scratch:
        parser = lk.train(task.train, Path(scratch, "model"), seed=run["seed"], **settings)
        scores = lk.evaluate(parser, task.validation)
    return {key: scores[key] for key in ("rows", *_MEASURES)}
