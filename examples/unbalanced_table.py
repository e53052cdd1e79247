"""Class weights skew a binary model's probabilities, and `calibrate` corrects them.

Finds oral vowels, 29% of the ELENA phoneme table. Writes phoneme.html and a SavedModel.
"""

import argparse
from pathlib import Path

import keras
import numpy as np

import loras_keras as lk


def main(table: Path, seed: int = 0, epochs: int = 40) -> None:
    rows = np.random.default_rng(0).permutation(np.loadtxt(table, "float32", delimiter=","))
    parts = np.split(rows, [len(rows) // 2, len(rows) * 3 // 4])
    train, validation, test = ((part[:, :-1], part[:, -1].astype(int)) for part in parts)

    keras.utils.set_random_seed(seed)
    hidden = [keras.layers.Dense(64, "relu") for _ in range(2)]
    model = keras.Sequential([keras.Input((5,)), *hidden, keras.layers.Dense(1, "sigmoid")])
    balanced = len(train[1]) / (2 * np.bincount(train[1]))
    model.compile(keras.optimizers.Adam(0.01), lk.losses.BinarySmoothing(class_weight=balanced))
    model.fit(*train, 128, epochs, callbacks=[lk.callbacks.AlphaSchedule()], verbose=0)

    calibrated = lk.calibration.calibrate(model, validation)
    for title, classifier in {"As trained": model, "Calibrated": calibrated}.items():
        chances = classifier.predict(test[0], 512, verbose=0)
        ece = lk.calibration.classwise_calibration_error(chances, test[1])
        print(f"{title}: mean probability {chances.mean():.1%}, classwise ECE {ece:.1%}")
    print(f"Of the test rows, {test[1].mean():.1%} are oral.")

    lk.calibration.report(calibrated, test, "phoneme.html", names=["nasal", "oral"])
    calibrated.export("phoneme_model", verbose=False)


if __name__ == "__main__":
    command = argparse.ArgumentParser(description=__doc__)
    command.add_argument("table", type=Path, help="phoneme.csv: five features and the class")
    command.add_argument("--seed", type=int, default=0)
    main(**vars(command.parse_args()))
