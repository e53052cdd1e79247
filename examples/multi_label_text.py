"""Tags banking messages from NLU++ with several intents each, and calibrates the model.

Writes intents.html, and a SavedModel that takes raw text. It needs the TensorFlow backend.
"""

import argparse
import json
from pathlib import Path

import keras
import numpy as np
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer

import loras_keras as lk


def main(folder: Path, seed: int = 0, epochs: int = 30) -> None:
    folds = [json.loads((folder / f"fold{i}.json").read_text("utf-8")) for i in range(20)]
    intents = MultiLabelBinarizer().fit(row.get("intents", []) for fold in folds for row in fold)

    def read(first: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        rows = [row for fold in folds[first:stop] for row in fold]
        texts = np.array([row["text"] for row in rows], object)
        return texts, intents.transform(row.get("intents", []) for row in rows)

    train, validation, test = read(0, 14), read(14, 17), read(17, 20)

    keras.utils.set_random_seed(seed)
    words = keras.layers.TextVectorization(output_mode="multi_hot")
    words.adapt(train[0])
    layers = keras.layers.Dense(128), keras.layers.Dense(len(intents.classes_), "sigmoid")
    model = keras.Sequential([keras.Input((), dtype="string"), words, *layers])
    model.compile(keras.optimizers.Adam(0.003), lk.losses.BinarySmoothing(0.02))
    model.fit(*train, 64, epochs, verbose=0)

    calibrated = lk.calibration.calibrate(model, validation, method="auto")
    for title, classifier in {"As trained": model, "Calibrated": calibrated}.items():
        chances = classifier.predict(test[0], 512, verbose=0)
        f1 = f1_score(test[1], chances > 0.5, average="micro")
        ece = lk.calibration.expected_calibration_error(chances, test[1])
        print(f"{title}: micro F1 {f1:.1%}, ECE {ece:.2%}")

    lk.calibration.report(calibrated, test, "intents.html", names=intents.classes_)
    calibrated.export("intents_model", verbose=False)


if __name__ == "__main__":
    command = argparse.ArgumentParser(description=__doc__)
    command.add_argument("folder", type=Path, help="holds fold0.json to fold19.json")
    command.add_argument("--seed", type=int, default=0)
    main(**vars(command.parse_args()))
