"""The supplement's two classes: six Gaussians each in a plane, and 126 features of noise."""

import keras
import numpy as np
from matplotlib.axes import Axes
from scipy import stats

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


def draw(ax: Axes) -> None:
    """The supplement's Figure 1: the plane, with the best decision boundary."""
    step = 0.01
    grid = np.stack(np.meshgrid(np.arange(-2, 2, step), np.arange(-1.6, 1.6, step)), axis=-1)
    densities = [
        np.mean(
            [stats.multivariate_normal(*p).pdf(grid) for p in zip(means, VARIANCES, strict=True)], 0
        )
        for means in MEANS
    ]
    error = np.min(densities, axis=0).sum() * step**2 / 2
    x, y = generate(4000, 0)
    for label, style in enumerate([".k", "+C1"]):
        ax.plot(*x[y == label, :2].T, style, ms=3, alpha=0.6, label=f"class {label}")
    ax.contour(grid[..., 0], grid[..., 1], densities[0] - densities[1], [0], colors="C0")
    ax.set(xlim=(-1.5, 1.6), ylim=(-1, 1.3), title=f"Best boundary: Bayes error {error:.1%}")
    ax.legend()
