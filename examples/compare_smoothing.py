"""Does annealed label smoothing help a small classifier of handwritten digits?

Trains the README's model with hard labels and with annealed uniform smoothing. α is chosen on
the validation rows, and the table shows the test rows.
"""

import argparse

import keras
from sklearn.datasets import load_digits
from sklearn.utils import shuffle

import loras_keras as lk


def build_model() -> keras.Model:
    hidden, output = keras.layers.Dense(128, "relu"), keras.layers.Dense(10, "softmax")
    model = keras.Sequential([keras.Input((64,)), hidden, output])
    model.compile(keras.optimizers.Adam(0.01))
    return model


def main(seeds: int = 5, epochs: int = 30, alphas: tuple[float, ...] = (0.1, 0.2, 0.4)) -> None:
    images, labels = shuffle(*load_digits(return_X_y=True), random_state=0)
    x, y = images / 16, labels
    train, validation, test = (x[:300], y[:300]), (x[300:800], y[300:800]), (x[800:], y[800:])

    methods = ["none", "uniform_annealed"]
    print(
        lk.compare(
            build_model, train, validation, test, methods, seeds, epochs=epochs, alphas=alphas
        )
    )


if __name__ == "__main__":
    command = argparse.ArgumentParser(description=__doc__)
    command.add_argument("--seeds", type=int, default=5)
    main(command.parse_args().seeds)
