"""Trains a parser with one method of `params.yaml`, or resumes its interrupted run."""

import os
from pathlib import Path

import loras_keras as lk
from loras_keras.parsing.cli.startup import load_parser_code
from loras_keras.parsing.settings import read_config


def main(data: str, method: str, run: str) -> None:
    settings = read_config(Path("params.yaml"), method)
    settings |= {"smoothing": method, "format": "jsonl", "encoding": None}
    settings |= {"dvclive_dir": Path(run, "curves"), "overwrite": True}
    if settings.get("backbone") == "tiny":  # whose small products oneDNN only slows down
        os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
    load_parser_code()
    from loras_keras.parsing.training.checkpoint import ChangedError

    try:
        lk.train(data, Path(run, "model"), resume=True, **settings)
    except ChangedError as error:
        print(f"Not resuming the interrupted run, since {error.changes}", flush=True)
        lk.train(data, Path(run, "model"), **settings)
