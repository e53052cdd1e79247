"""Runs on a released version, and stores what a user would. Usage: python - NAME... < this file"""

import importlib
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
    "sentences": {"backbone": "tiny-compact"},
}
FLAT = "tagger", "sentences"
SCHEDULE = {"epochs": 2, "batch_size": 8, "checkpoint_steps": 3}
TEXTS = ["water the greenhouse for ten minutes", "add 7 Zürich"]
X = np.random.default_rng(0).normal(size=(60, 4)).astype("float32")
Y = np.arange(60) % 3


def rows_for(name, folder):
    if name != "forms":
        rows = [r for r in lk.data.read("demo") if name not in FLAT or str(r.tree).count("IN:") < 2]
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
    has_moved = Path(lk.__file__).with_name("parsing").exists()
    package = "loras_keras.parsing" if has_moved else "loras_keras"
    Checkpoint = importlib.import_module(f"{package}.training.checkpoint").Checkpoint
    save = Checkpoint.save

    def save_and_copy(checkpoint, state, *arrays):
        save(checkpoint, state, *arrays)
        if state.step == 6:
            shutil.copytree(checkpoint.folder, f"{name}-resumed.checkpoint", dirs_exist_ok=True)

    Checkpoint.save = save_and_copy
    parser = lk.train(rows_for(name, Path()), name, **PARSERS[name], **SCHEDULE)
    Checkpoint.save = save
    Path("parses.pickle").write_bytes(pickle.dumps(parser.parse(TEXTS)))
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
        model = lk.attach(build(), loss) if name == "confusion" else build()
        model.compile("sgd", loss, metrics=[lk.metrics.ExpectedCalibrationError()])
        model.fit(X, Y, verbose=0)
        model.save(f"{name}.keras")
        outputs[name] = model.evaluate(X, Y, verbose=0)
    calibrated = lk.calibration.calibrate(model, (X, Y))
    calibrated.save("calibrated.keras")
    Path("rows.pickle").write_bytes(pickle.dumps(rows_for("demo", Path())))
    outputs["comparison"] = compare().runs
    return outputs | {"calibrated": calibrated(X).numpy().tolist()}


def compare():
    rows = X, Y
    return lk.compare(build, rows, rows, None, ["uniform"], 1, epochs=1, log="log.jsonl")


def build():
    return keras.Sequential([keras.Input((4,)), keras.layers.Dense(3, "softmax")])


class Subclassed(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.dense = keras.layers.Dense(3)

    def call(self, x):
        return self.dense(x)


def store_wrappers():
    """A teacher, and calibrators and sets around each kind of model."""
    robust = lk.attach(build(), loss := lk.losses.RobustSmoothing(3))
    robust.compile("adam", loss)
    robust.fit(X, Y, verbose=0)
    inputs = keras.Input((4,))
    models = {
        "robust": robust,
        "vector": lk.calibration.calibrate(robust, (X, Y), method="vector"),
        "isotonic": lk.calibration.calibrate(
            keras.Model(inputs, build()(inputs)), (X, Y), method="isotonic"
        ),
        "subclassed": lk.calibration.calibrate(Subclassed(), (X, Y), True),
        "sets": lk.calibration.conformal(Subclassed(), (X, Y), 0.5, from_logits=True),
    }
    outputs = {}
    for name, model in models.items():
        model.save(f"{name}.keras")
        outputs[name] = model(X).numpy().tolist()
    return {"outputs": outputs, "resumed": one_more_epoch(robust)}


def one_more_epoch(model):
    model.fit(X, Y, shuffle=False, verbose=0)
    return model(X).numpy().tolist()


if __name__ == "__main__":
    others = {"library": store_library, "wrappers": store_wrappers}
    stored = {
        name: others[name]() if name in others else store_parser(name) for name in sys.argv[1:]
    }
    Path("answers.json").write_text(json.dumps(stored))
