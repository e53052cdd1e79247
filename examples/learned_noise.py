"""Confusion smoothing learns which handwritten digits look alike.

Prints each digit's nearest digits, checks them against the model's mistakes on the test rows, and
draws the learned noise in noise.png.
"""

import argparse

import keras
from matplotlib import pyplot
from sklearn.datasets import load_digits
from sklearn.utils import shuffle

import loras_keras as lk


def main(seed: int = 0) -> None:
    images, labels = shuffle(*load_digits(return_X_y=True), random_state=0)
    x, y = images / 16, labels
    train, test = (x[:300], y[:300]), (x[800:], y[800:])

    keras.utils.set_random_seed(seed)
    hidden, output = keras.layers.Dense(128, "relu"), keras.layers.Dense(10, "softmax")
    loss = lk.losses.ConfusionSmoothing(10, seed=seed)
    model = lk.attach(keras.Sequential([keras.Input((64,)), hidden, output]), loss)
    model.compile(keras.optimizers.Adam(0.01), loss)
    model.fit(*train, epochs=30, verbose=0)

    nearest = {}
    for digit in range(10):
        nearest[digit] = [other for other, _ in loss.nearest_labels(digit, count=2)]
        print(f"{digit} looks like {nearest[digit][0]} and {nearest[digit][1]}")

    predicted = keras.ops.convert_to_numpy(model(test[0])).argmax(1)
    mistakes = [pair for pair in zip(test[1], predicted, strict=True) if pair[0] != pair[1]]
    foreseen = sum(answer in nearest[digit] for digit, answer in mistakes)
    print(
        f"{foreseen / len(mistakes):.0%} of the {len(mistakes)} test mistakes go to one of those "
        f"two digits; by chance, {2 / 9:.0%} would."
    )
    lk.calibration.plot_noise(loss)
    pyplot.savefig("noise.png")


if __name__ == "__main__":
    command = argparse.ArgumentParser(description=__doc__)
    command.add_argument("--seed", type=int, default=0)
    main(command.parse_args().seed)
