"""The supplement's two classes: six Gaussians each in a plane, and 126 features of noise."""

import keras
import numpy as np

from pipelines.common.datasets import Rows, Splits
from pipelines.common.params import Values

_FIRST = np.array([[-0.6, 0.2], [-0.25, 0.2], [0.1, 0.7], [0.45, 0.2], [0.8, 0.7], [1.15, 0.2]])
MEANS = np.stack([_FIRST, _FIRST - [0, 0.4]])
VARIANCES = np.array([0.07, 0.047, 0.031, 0.021, 0.014, 0.009])
SMOOTHER = {"embedder": "pca", "dimensions": 2, "clusterer": "gaussian_mixture"}


def generate(count: int, seed: int) -> Rows:
    generator = np.random.default_rng(seed)
    labels, parts = np.arange(count) % 2, generator.integers(6, size=count)
    plane = generator.normal(MEANS[labels, parts], np.sqrt(VARIANCES[parts, None]))
    noise = generator.normal(0.05, 0.083, (count, 126))
    return np.hstack([plane, noise]).astype("float32"), labels


def read(settings: Values) -> Splits:
    return Splits(*(generate(settings["rows"], seed) for seed in range(3)))


def build(network: str, settings: Values, classes: int, steps: int) -> keras.Model:
    layers = [keras.Input((128,)), keras.layers.Dense(256, "relu"), keras.layers.Dense(classes)]
    model = keras.Sequential(layers)
    first, last = settings["learning_rate"], settings["last_learning_rate"]
    rate = keras.optimizers.schedules.PolynomialDecay(first, steps, last)
    model.compile(keras.optimizers.SGD(rate))
    return model
