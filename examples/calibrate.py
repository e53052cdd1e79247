"""Label smoothing makes a digit classifier underconfident, and temperature scaling corrects it.

Prints the scores on the test rows before and after, and draws both in reliability.png.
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
    train, validation, test = (x[:300], y[:300]), (x[300:800], y[300:800]), (x[800:], y[800:])

    keras.utils.set_random_seed(seed)
    hidden, output = keras.layers.Dense(128, "relu"), keras.layers.Dense(10, "softmax")
    model = keras.Sequential([keras.Input((64,)), hidden, output])
    model.compile(keras.optimizers.Adam(0.01), lk.losses.UniformSmoothing(0.1))
    model.fit(*train, epochs=30, verbose=0)

    calibrated = lk.calibration.calibrate(model, validation)

    figure, axes = pyplot.subplots(1, 2, figsize=(8.4, 4.5), layout="constrained")
    classifiers = {"Before calibration": model, "After calibration": calibrated}
    for ax, (title, classifier) in zip(axes, classifiers.items(), strict=True):
        probabilities = keras.ops.convert_to_numpy(classifier(test[0]))
        confidences, correct = probabilities.max(1), probabilities.argmax(1) == test[1]
        ece = lk.calibration.expected_calibration_error(confidences, correct)
        print(
            f"{title}: accuracy {correct.mean():.1%}, "
            f"mean confidence {confidences.mean():.1%}, ECE {ece:.1%}"
        )
        lk.calibration.plot_reliability(confidences, correct, ax=ax).set_title(title)
    legend = axes[0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=3, frameon=False)
    figure.savefig("reliability.png", bbox_inches="tight")


if __name__ == "__main__":
    command = argparse.ArgumentParser(description=__doc__)
    command.add_argument("--seed", type=int, default=0)
    main(command.parse_args().seed)
