"""Trains a convolutional network on digits with wrong labels, and makes conformal prediction sets.

Writes digits.html, and a SavedModel that returns a set of digits for each image.
"""

import argparse

import keras
import numpy as np
from sklearn.datasets import load_digits
from sklearn.utils import shuffle

import loras_keras as lk


def main(seed: int = 0, epochs: int = 40) -> None:
    pixels, y = shuffle(*load_digits(return_X_y=True), random_state=0)
    x, cuts = pixels.reshape(-1, 8, 8, 1).astype("float32") / 16, [700, 950, 1250]
    train, validation, spare, test = zip(np.split(x, cuts), np.split(y, cuts), strict=True)
    train[1][:140] = (train[1][:140] + np.random.default_rng(0).integers(1, 10, 140)) % 10

    keras.utils.set_random_seed(seed)
    convolutions = [keras.layers.Conv2D(size, 3, activation="relu") for size in (16, 32)]
    head = keras.layers.Flatten(), keras.layers.Dense(10, "softmax")
    loss = lk.losses.RobustSmoothing(10)
    model = keras.Sequential([keras.Input((8, 8, 1)), *convolutions, *head])
    model.compile(keras.optimizers.Adam(0.003), loss)
    model.fit(*train, epochs=epochs, verbose=0)

    calibrated = lk.calibration.calibrate(model, validation, method="auto")
    accuracy = np.mean(calibrated.predict(test[0], verbose=0).argmax(1) == test[1])
    print(f"With a fifth of the training labels wrong, the test accuracy is {accuracy:.1%}.")
    lk.calibration.report(calibrated, test, "digits.html", title="Digits", examples=test[0])

    with_sets = lk.calibration.conformal(calibrated, spare, coverage=0.98)
    sets = with_sets.predict(test[0], verbose=0)
    covered, size = sets[range(len(sets)), test[1]].mean(), sets.sum(1).mean()
    print(f"Sets of {size:.2f} digits on average hold {covered:.1%} of the test labels.")
    with_sets.export("digits_model", verbose=False)


if __name__ == "__main__":
    command = argparse.ArgumentParser(description=__doc__)
    command.add_argument("--seed", type=int, default=0)
    main(command.parse_args().seed)
