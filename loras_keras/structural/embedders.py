"""Fits the function that turns a batch of rows into points."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import keras
import numpy as np
from sklearn.base import clone
from sklearn.decomposition import PCA

from loras_keras.classifier.batches import Batches, for_keras
from loras_keras.classifier.inference import predict_rows
from loras_keras.classifier.labels import encode, read_labels
from loras_keras.ops.arguments import has_methods, invalid
from loras_keras.structural.autoencoder import is_image, train_encoder
from loras_keras.structural.bounds import crossings
from loras_keras.structural.points import features, numbers, sample

NAMES = ("auto", "none", "pca", "autoencoder")
_WIDTHS = (2, 4, 8, 16, 32, 64, 128)
_CODE = 256
_TRIAL_ROWS, _SAMPLE_ROWS, _SAMPLE_CELLS = 2000, 50_000, 2**25
_RESULT = "the embedding of `x`"


class Linear(NamedTuple):
    """(x − mean) · matrix. A vector stands for a diagonal matrix, and a scalar for a multiple."""

    mean: np.ndarray
    matrix: np.ndarray

    def apply(self, x: Any) -> np.ndarray:
        centred = features(x) - self.mean
        return centred @ self.matrix if self.matrix.ndim == 2 else centred * self.matrix


class Encoder:
    """Embeds with the weights that the model has now, even if its owner trains it later."""

    def __init__(self, model: keras.Model) -> None:
        self.model, self.weights = model, [np.array(weight) for weight in model.get_weights()]

    @contextlib.contextmanager
    def as_fitted(self) -> Iterator[keras.Model]:
        current = self.model.get_weights()
        if all(map(np.array_equal, current, self.weights)):
            yield self.model
            return
        current = [np.array(weight) for weight in current]
        self.model.set_weights(self.weights)
        try:
            yield self.model
        finally:
            self.model.set_weights(current)

    def apply(self, x: Any) -> np.ndarray:
        for part in keras.tree.flatten(x := for_keras(x)):
            if part.dtype.kind == "f":
                numbers(part)
        with self.as_fitted() as model:
            return features(predict_rows(model, x), _RESULT)


class Transformer(NamedTuple):
    fitted: Any

    def apply(self, x: Any) -> np.ndarray:
        return features(self.fitted.transform(_for_scikit(x)), _RESULT)


Embedder = Linear | Encoder | Transformer
_AS_GIVEN = Linear(np.zeros((), np.float32), np.ones((), np.float32))


def check_embedder(embedder: Any) -> Any:
    if embedder is None or isinstance(embedder, str):
        if (name := str(embedder).strip().lower()) in NAMES:
            return name
    elif isinstance(embedder, keras.Model) or has_methods(embedder, "fit", "transform"):
        return embedder
    expected = f"one of {NAMES}, a Keras model, or an object with `fit` and `transform`"
    raise invalid("embedder", expected, embedder)


def fit_embedder(
    embedder: Any,
    rows: Batches,
    shape: tuple[int, ...],
    dimensions: int | None,
    seed: int | None,
    progress: Callable[[int], Callable[[int], Any]],
) -> tuple[Embedder, str]:
    """Takes the result of `check_embedder`. Returns the function, and words for it."""
    size = min(_SAMPLE_ROWS, max(_TRIAL_ROWS, _SAMPLE_CELLS // max(1, math.prod(shape))))
    if isinstance(embedder, keras.Model):
        if not embedder.built:
            Encoder(embedder).apply(next(iter(rows))[0])
        return Encoder(embedder), f"the Keras model {embedder.name}"
    if not isinstance(embedder, str):
        x, y = sample(rows, size, seed)
        fitted = clone(embedder, safe=False)
        fitted.fit(_for_scikit(x), read_labels(y)[0])
        return Transformer(fitted), type(fitted).__name__
    if embedder == "none":
        return _AS_GIVEN, "the features as given"
    if embedder == "autoencoder" or (embedder == "auto" and is_image(shape)):
        model = train_encoder(rows, shape, dimensions or _CODE, seed, progress)
        return Encoder(model), "a convolutional autoencoder"
    points, y = sample(rows, size, seed, features)
    options = dict(_linear_options(points, dimensions, only_pca=embedder == "pca"))
    trial = np.random.default_rng(seed).permutation(len(points))[:_TRIAL_ROWS]
    labels = encode(*read_labels(y))[trial]

    def overlap(name: str) -> int:
        return len(crossings(options[name].apply(points[trial]), labels)[0])

    name = min(options, key=overlap) if len(options) > 1 else next(iter(options))
    return options[name], name


def _linear_options(
    points: np.ndarray, dimensions: int | None, only_pca: bool
) -> Iterator[tuple[str, Linear]]:
    most = min(points.shape)
    if dimensions is not None and dimensions > most:
        raise invalid("dimensions", f"at most {most}, for rows of shape {points.shape}", dimensions)
    mean, deviation = (f(points, 0, np.float64).astype(points.dtype) for f in (np.mean, np.std))
    varies = np.ptp(points, axis=0) > 0
    scales = {"the features": np.ones_like(mean)}
    if not only_pca:
        scales["the standardised features"] = 1 / np.where(varies, deviation, 1)
    widths = [dimensions] if dimensions else [w for w in _WIDTHS if w < most] or [most]
    if not only_pca and dimensions is None:
        yield "the features as given", _AS_GIVEN
        yield "the standardised features", Linear(mean, scales["the standardised features"])
    for name, scale in scales.items():
        with np.errstate(invalid="ignore"):  # constant features explain 0 of 0
            axes = PCA(widths[-1], random_state=0).fit((points - mean) * scale).components_
        for width in widths:
            yield f"a {width}-component PCA of {name}", Linear(mean, (axes[:width] * scale).T)


def _for_scikit(x: Any) -> Any:
    return x.reshape(len(x), -1) if isinstance(x, np.ndarray) and x.ndim > 2 else x
