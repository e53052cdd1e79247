"""From rows and labels to an α for each region of the data."""

from __future__ import annotations

import functools
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import keras
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from loras_keras.classifier.batches import Batches
from loras_keras.classifier.labels import encode, read_labels
from loras_keras.ops.arguments import check_integer, check_number, invalid
from loras_keras.structural import storage, views
from loras_keras.structural.bounds import warn_of_duplicates
from loras_keras.structural.clusterers import check_clusterer, fit_clusterer
from loras_keras.structural.embedders import Encoder, check_embedder, fit_embedder
from loras_keras.structural.overlap import measure
from loras_keras.structural.points import gather
from loras_keras.structural.strengths import check_strength, smoothing_strengths
from loras_keras.utils.progress import Progress

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FEW_POINTS = 20


class StructuralSmoother(BaseEstimator):
    """Finds an α for each cluster of the data (Li, Dasarathy and Berisha, AISTATS 2020).

    `fit` embeds the rows, clusters them, bounds each cluster's Bayes error from its minimum
    spanning tree (`bayes_error_bounds`), and smooths more where it is high (`smoothing_strengths`).

    Args:
        clusters: The number of clusters, unless the clusterer has its own.
        alpha: The mean strength over the rows, below (K−1)/K.
        beta: How far the strengths spread. 0 is uniform smoothing.
        embedder: `"none"`, `"pca"`, `"autoencoder"`, a Keras model, which is used as it is, or a
            scikit-learn transformer, of which a copy is fitted. `"auto"` takes the autoencoder
            for images. For tables it takes the raw or standardised features, or a PCA of either:
            whichever keeps the classes apart best.
        clusterer: `"kmeans"`, `"gaussian_mixture"`, or any object with `fit` and `predict`, of
            which a copy is fitted.
        dimensions: The width of the PCA or the autoencoder's code. By default that of the PCA is
            chosen as above, and the code has 256 numbers.
        num_classes: K, if the highest integer labels are missing from the rows.
        seed: Fixes the samples, the autoencoder and the built-in clusterers.
        verbose: Whether to show progress and what was chosen, on standard error.

    Attributes:
        alphas_: Each cluster's α.
        bayes_errors_: The lower bound on each cluster's Bayes error. An empty cluster gets the
            mean bound.
        weights_: Each cluster's share of the rows.
        classes_: The label of each output of the model: sorted strings, or 0 to K−1.

    Example:

    >>> x = np.random.normal(size=(400, 2))
    >>> y = (x[:, 0] + np.random.normal(size=400) > 0).astype(int)
    >>> smoother = lk.structural.StructuralSmoother(clusters=4, verbose=False).fit(x, y)
    >>> round(float(smoother.weights_ @ smoother.alphas_), 6)
    0.2
    >>> model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2, "softmax")])
    >>> model.compile("adam", lk.losses.StructuralSmoothing(smoother.alphas_))
    >>> _ = model.fit(x, smoother.targets(x, y), verbose=0)
    """

    def __init__(
        self,
        clusters: int = 32,
        alpha: float = 0.2,
        beta: float = 0.4,
        *,
        embedder: Any = "auto",
        clusterer: Any = "kmeans",
        dimensions: int | None = None,
        num_classes: int | None = None,
        seed: int | None = None,
        verbose: bool = True,
    ) -> None:
        self.clusters = clusters
        self.alpha = alpha
        self.beta = beta
        self.embedder = embedder
        self.clusterer = clusterer
        self.dimensions = dimensions
        self.num_classes = num_classes
        self.seed = seed
        self.verbose = verbose

    def fit(self, x: Any, y: Any = None) -> Self:
        """Learns the clusters and their strengths from the training rows.

        Args:
            x: An array, a memory map or a table; or a data set of batches `(x, y)`.
            y: For arrays, a label for each row: an integer, a string or a one-hot row.

        Returns:
            The smoother itself.

        Example:

        >>> x, y = np.arange(100.0)[:, None], np.arange(100) // 30 % 2
        >>> smoother = lk.structural.StructuralSmoother(2, seed=0, verbose=False).fit(x, y)
        >>> smoother.alphas_.shape
        (2,)
        """
        embedder, clusterer = check_embedder(self.embedder), check_clusterer(self.clusterer)
        self._check_numbers(embedder)
        rows = Batches.of(x, y, labelled=True)
        if y is not None:
            self._read_classes(y)  # before any long work
        first = next(iter(rows))[0]
        shape, columns = _row_shape(first), _columns(first)
        with Progress(self.verbose) as progress:

            def stage(title: str, total: int | None) -> Callable[[int], None]:
                if not progress.shows_bar:
                    progress.say(title)
                progress.begin(title, total)
                return progress.advance

            training = functools.partial(stage, "Training the autoencoder")
            embed, how = fit_embedder(embedder, rows, shape, self.dimensions, self.seed, training)
            points, labels = gather(rows, embed.apply, stage(f"Embedding with {how}", rows.count))
            ids, classes = self._read_classes(labels)
            stage("Clustering", None)
            assign, count, by = fit_clusterer(clusterer, points, self.clusters, self.seed)
            clusters = gather(Batches.of(points, labelled=False), assign.apply)[0]
            count = max(count, int(clusters.max()) + 1)
            advance = stage("Building the spanning trees", len(points))
            overlap, duplicates = measure(points, ids, clusters, (count, len(classes)), advance)

        warn_of_duplicates(duplicates, len(points))
        if (typical := np.median(overlap.sizes[clusters])) < _FEW_POINTS:
            warnings.warn(
                f"A typical point is in a cluster of {typical:.0f}, too few for a useful estimate "
                "of the Bayes error. Lower `clusters`.",
                stacklevel=2,
            )
        if self.num_classes is None and (missing := np.flatnonzero(overlap.class_sizes == 0)).size:
            warnings.warn(
                f"{missing.size:,} of {len(classes):,} classes have no rows, from class "
                f"{missing[0]} on. Integer labels count from 0, as the model's outputs do; if that "
                "is meant, pass `num_classes`.",
                stacklevel=2,
            )
        errors = overlap.bayes_errors
        alphas = smoothing_strengths(errors, overlap.sizes, self.alpha, self.beta, len(classes))
        description = (
            f"{len(points):,} rows of {len(classes):,} classes, embedded with {how} "
            f"({points.shape[1]:,} dimensions), in {count:,} clusters by {by}."
        )
        named = isinstance(embedder, str)
        checked = shape if named else None, columns if named or isinstance(embed, Encoder) else None
        self._keep(storage.Fitted(embed, assign, overlap, classes, alphas, *checked, description))
        progress.say(self._headline())
        return self

    def predict(self, x: Any) -> np.ndarray:
        """Assigns rows to the clusters.

        Args:
            x: Rows in the form that `fit` took. A data set must give them in a fixed order.

        Returns:
            An integer array with the cluster of each row.

        Example:

        >>> x, y = np.arange(100.0)[:, None], np.arange(100) // 30 % 2
        >>> smoother = lk.structural.StructuralSmoother(2, seed=0, verbose=False).fit(x, y)
        >>> first, second, last = smoother.predict(x[[0, 1, 99]])
        >>> bool(first == second != last)
        True
        """
        return self._assign(Batches.of(x, labelled=False))[0]

    def sample_alphas(self, x: Any) -> np.ndarray:
        """Looks up how strongly each row is smoothed.

        Args:
            x: Rows in the form that `fit` took. A data set must give them in a fixed order.

        Returns:
            An array with the α of each row's cluster.

        Example:

        >>> x, y = np.arange(100.0)[:, None], np.arange(100) // 30 % 2
        >>> smoother = lk.structural.StructuralSmoother(2, seed=0, verbose=False).fit(x, y)
        >>> round(float(smoother.sample_alphas(x).mean()), 3)
        0.2
        """
        clusters = self.predict(x)
        return self.alphas_[clusters]

    def targets(self, x: Any, y: Any = None) -> np.ndarray:
        """Makes the `y_true` that the `StructuralSmoothing` loss takes.

        Args:
            x: Rows in the form that `fit` took. A data set must give them in a fixed order.
            y: For arrays, a label for each row.

        Returns:
            An array of shape (N, K + 1). A row holds the one-hot label and then −1 − its cluster,
            so that its argmax is still the label.

        Example:

        >>> x, y = np.arange(100.0)[:, None], np.arange(100) // 30 % 2
        >>> smoother = lk.structural.StructuralSmoother(2, seed=0, verbose=False).fit(x, y)
        >>> smoother.targets(x, y).shape
        (100, 3)
        """
        clusters, labels = self._assign(Batches.of(x, y, labelled=True))
        size = len(self.classes_)
        targets = np.zeros((len(clusters), size + 1), np.float32)
        targets[np.arange(len(clusters)), encode(read_labels(labels, size)[0], self.classes_)] = 1
        targets[:, -1] = -1 - clusters
        return targets

    def report(self, count: int = 10, names: Sequence[Any] | None = None) -> str:
        """Lists the clusters, and the pairs of classes, that overlap most.

        Args:
            count: The most rows in each table.
            names: A name for each class.

        Returns:
            A summary and two tables, as text to print.

        Example:

        >>> x, y = np.arange(100.0)[:, None], np.arange(100) // 30 % 2
        >>> smoother = lk.structural.StructuralSmoother(2, seed=0, verbose=False).fit(x, y)
        >>> "off / on" in smoother.report(names=["off", "on"])
        True
        """
        check_is_fitted(self)
        shown = self.classes_.tolist() if names is None else list(names)
        if len(shown) != len(self.classes_) or isinstance(names, Mapping):
            raise invalid("names", f"a list of {len(self.classes_)} names", names)
        count = check_integer("count", count, minimum=1)
        tables = views.tables(self._fitted.overlap, self.alphas_, shown, count)
        return f"{self._headline()}\n\n{tables}"

    def plot(self, axes: Sequence[Axes] | None = None) -> Any:
        """Draws a map of the clusters' Bayes errors, and each cluster's α against its error.

        Args:
            axes: Two Matplotlib axes to draw on. By default a new figure is made.

        Returns:
            The two axes.

        Example:

        >>> x, y = np.arange(100.0)[:, None], np.arange(100) // 30 % 2
        >>> smoother = lk.structural.StructuralSmoother(2, seed=0, verbose=False).fit(x, y)
        >>> smoother.plot()[1].get_title()
        'Smoothing strength'
        """
        check_is_fitted(self)
        return views.plot(self._fitted.overlap, self.alphas_, axes)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the fitted smoother to one NumPy archive, which holds no pickle.

        A smoother with your own scikit-learn transformer or clusterer cannot be saved.

        Args:
            path: The file to write.

        Example:

        >>> x, y = np.arange(100.0)[:, None], np.arange(100) // 30 % 2
        >>> smoother = lk.structural.StructuralSmoother(2, seed=0, verbose=False).fit(x, y)
        >>> smoother.save("smoother.npz")
        """
        check_is_fitted(self)
        settings = self.get_params(deep=False)
        if isinstance(self.embedder, keras.Model):
            del settings["embedder"]
        storage.write(path, settings, self._fitted)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Reads a smoother from a file.

        Args:
            path: A file that `save` wrote.

        Returns:
            The fitted smoother.

        Example:

        >>> x, y = np.arange(100.0)[:, None], np.arange(100) // 30 % 2
        >>> smoother = lk.structural.StructuralSmoother(2, seed=0, verbose=False).fit(x, y)
        >>> smoother.save("smoother.npz")
        >>> lk.structural.StructuralSmoother.load("smoother.npz").classes_.tolist()
        [0, 1]
        """
        settings, fitted = storage.read(path)
        if isinstance(fitted.embedder, Encoder):
            settings.setdefault("embedder", fitted.embedder.model)
        smoother = cls(**settings)
        smoother._keep(fitted)
        return smoother

    def _check_numbers(self, embedder: Any) -> None:
        check_integer("clusters", self.clusters, minimum=1)
        check_number("alpha", self.alpha, below=1)
        check_number("beta", self.beta)
        for name, minimum in ("dimensions", 1), ("num_classes", 2), ("seed", 0):
            if getattr(self, name) is not None:
                check_integer(name, getattr(self, name), minimum)
        if self.dimensions and embedder not in ("auto", "pca", "autoencoder"):
            raise ValueError(
                "Expected `dimensions` only with the embedders 'auto', 'pca' and 'autoencoder'. "
                f"Received: embedder={self.embedder!r}"
            )

    def _read_classes(self, y: Any) -> tuple[np.ndarray, np.ndarray]:
        labels, classes = read_labels(y, self.num_classes)
        if len(labels) < 2 or len(classes) < 2 or self.num_classes not in (None, len(classes)):
            raise ValueError(
                f"Expected 2 or more rows, and {self.num_classes or '2 or more'} classes. "
                f"Received: {len(labels)} rows and {len(classes)} classes"
            )
        check_strength(self.alpha, self.beta, len(classes))
        return encode(labels, classes), classes

    def _keep(self, fitted: storage.Fitted) -> None:
        self._fitted = fitted
        self.alphas_, self.classes_ = fitted.alphas, fitted.classes
        self.bayes_errors_ = fitted.overlap.bayes_errors
        self.weights_ = fitted.overlap.sizes / fitted.overlap.sizes.sum()

    def _assign(self, rows: Batches) -> tuple[np.ndarray, Any]:
        check_is_fitted(self)
        fitted = self._fitted
        rows.check_order()

        def assign(x: Any) -> np.ndarray:
            if fitted.row_shape not in (None, _row_shape(x)):
                raise ValueError(
                    f"Expected a batch of rows of shape {fitted.row_shape}, as in `fit`. "
                    f"Received: rows of shape {_row_shape(x)}"
                )
            if None not in (fitted.columns, _columns(x)) and fitted.columns != _columns(x):
                raise ValueError(
                    f"Expected the columns of `fit`, in its order: {fitted.columns}. "
                    f"Received: {_columns(x)}"
                )
            return fitted.clusterer.apply(fitted.embedder.apply(x))

        clusters, labels = gather(rows, assign)
        if clusters.max() >= len(self.alphas_):
            raise ValueError(
                f"Expected the clusterer to know {len(self.alphas_)} clusters; raise `clusters`. "
                f"Received: cluster {clusters.max()}"
            )
        return clusters.astype(np.int64), labels

    def _headline(self) -> str:
        errors, alphas = (
            values[self.weights_ > 0] for values in (self.bayes_errors_, self.alphas_)
        )
        return (
            f"{self._fitted.description}\nBayes error from {errors.min():.1%} to "
            f"{errors.max():.1%}, α from {alphas.min():.3f} to {alphas.max():.3f}."
        )


def _columns(x: Any) -> list[str] | None:
    return list(map(str, x.columns)) if hasattr(x, "columns") else None


def _row_shape(x: Any) -> tuple[int, ...]:
    return tuple(keras.tree.flatten(x)[0].shape[1:])
