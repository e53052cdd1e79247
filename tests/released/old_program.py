"""Runs on a released version, and stores what a user would. Usage: python - NAME... < this file"""

import json
import pickle
import shutil
import sys
from dataclasses import asdict
from pathlib import Path

import keras
import numpy as np

import loras_keras as lk

PARSERS = {
    "loras": {"backbone": "tiny", "smoothing": "loras"},
    "default": {"backbone": "tiny", "frozen_layers": 1},
    "roberta": {"backbone": "tiny-roberta", "smoothing": "confusion"},
    "tagger": {"backbone": "tiny-tagger", "smoothing": "structural", "clusters": 2},
    "forms": {"backbone": "tiny", "smoothing": "uniform"},
}
SCHEDULE = {"epochs": 2, "batch_size": 8, "checkpoint_steps": 3}
TEXTS = ["water the greenhouse for ten minutes", "add 7 Zürich"]
X = np.random.default_rng(0).normal(size=(60, 4)).astype("float32")
Y = np.arange(60) % 3


def rows_for(name, folder):
    if name != "forms":
        rows = [r for r in lk.data.read("demo") if name != "tagger" or str(r.tree).count("IN:") < 2]
        train, valid = ([r for r in rows if r.split == split] for split in ("train", "valid"))
        return train[:40] + valid[:8]
    lines = (
        f"{v} {i}\t( call SW.{v} ( number {i} ) )\n" for v in ("add", "cut") for i in range(22)
    )
    (folder / "forms.tsv").write_text("".join(lines))
    return lk.data.read(folder / "forms.tsv", format="overnight")


def answers(parser):
    fields = "tree", "confidence", "log_probability"
    return [[asdict(parse)[field] for field in fields] for parse in parser.parse(TEXTS)]


def store_parser(name):
    """Also keeps the checkpoint of step 6, as that of a run named `NAME-resumed`."""
    from loras_keras.training.checkpoint import Checkpoint

    save = Checkpoint.save

    def save_and_copy(checkpoint, state, *arrays):
        save(checkpoint, state, *arrays)
        if state.step == 6:
            shutil.copytree(checkpoint.folder, f"{name}-resumed.checkpoint")

    Checkpoint.save = save_and_copy
    parser = lk.train(rows_for(name, Path()), name, **PARSERS[name], **SCHEDULE)
    Checkpoint.save = save
    return answers(parser)


def store_library():
    smoother = lk.structural.StructuralSmoother(3, verbose=False).fit(X, Y)
    smoother.save("smoother.npz")
    losses = {
        "loras": lk.losses.LoRAS(3, dropout=0),
        "confusion": lk.losses.ConfusionSmoothing(3),
        "uniform": lk.losses.UniformSmoothing(0.2),
    }
    outputs = {"smoother": smoother.sample_alphas(X).tolist()}
    for name, loss in losses.items():
        model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(3, "softmax")])
        model = lk.attach(model, loss) if name == "confusion" else model
        model.compile("sgd", loss, metrics=[lk.metrics.ExpectedCalibrationError()])
        model.fit(X, Y, verbose=0)
        model.save(f"{name}.keras")
        outputs[name] = model.evaluate(X, Y, verbose=0)
    calibrated = lk.calibration.calibrate(model, (X, Y))
    calibrated.save("calibrated.keras")
    Path("rows.pickle").write_bytes(pickle.dumps(rows_for("demo", Path())))
    return outputs | {"calibrated": calibrated(X).numpy().tolist()}


if __name__ == "__main__":
    stored = {n: store_library() if n == "library" else store_parser(n) for n in sys.argv[1:]}
    Path("answers.json").write_text(json.dumps(stored))
