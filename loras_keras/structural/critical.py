"""The share of points that lie close to a model's decision boundary."""

from typing import Any

import keras
import numpy as np
from keras import ops

from loras_keras import backend
from loras_keras.backend import Tensor
from loras_keras.classifier.batches import Batches
from loras_keras.classifier.inference import (
    Runner,
    are_logits,
    infer,
    preprocessed,
    run_like,
    single_output,
)
from loras_keras.classifier.labels import as_array
from loras_keras.ops.arguments import check_integer, check_number, invalid
from loras_keras.ops.labels import logits_behind, unclipped_logits
from loras_keras.structural.points import gather, numbers

_STEP, _NOISE = 0.25 / 0.3, 0.2 / 0.3  # the paper's, as shares of its radius


def critical_sample_ratio(
    model: keras.Model,
    x: Any,
    radius: float,
    *,
    clusters: Any = None,
    steps: int = 20,
    step_size: float | None = None,
    noise: float | None = None,
    from_logits: bool | None = None,
    batch_size: int = 128,
    seed: int | None = None,
) -> Any:
    """Finds the share of rows with a differently classified point nearby (Arpit et al., 2017).

    The LASS search repeats `x̃ += step_size · sign(gradient) + noise · N(0, I)`, and clips x̃ to
    within `radius` of x in every feature. The gradient is that of the other classes' log-odds
    against the predicted one. The search can miss, so the result is a lower bound.

    Args:
        model: A classifier with one float input and one output, of scores for each class or of one
            score for two classes.
        x: The rows, or a data set of batches.
        radius: How far the search may go, in the units of `x`. The paper takes 0.3 for pixels
            from 0 to 255.
        clusters: Each row's cluster, to get a ratio for each cluster.
        steps: The most steps for a row.
        step_size: The length of a step. By default it is 5/6 of `radius`, as in the paper.
        noise: The standard deviation of the noise in a step. By default it is 2/3 of `radius`.
        from_logits: Whether the model returns logits. By default, whether its first outputs are
            not probabilities.
        batch_size: The rows to search at once.
        seed: Fixes the noise.

    Returns:
        The ratio as a float. With `clusters`, an array with the ratio of each cluster up to the
        highest, and NaN for an empty one.

    Example:

    >>> model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(2)])
    >>> model.set_weights([np.array([[-1, 1]]), np.zeros(2)])
    >>> lk.structural.critical_sample_ratio(model, [[-3], [-0.1], [0.2], [1]], radius=0.5)
    0.5
    """
    radius = check_number("radius", radius)
    step_size = check_number("step_size", radius * _STEP if step_size is None else step_size)
    noise = check_number("noise", radius * _NOISE if noise is None else noise)
    steps = check_integer("steps", steps, minimum=1)
    batch_size = check_integer("batch_size", batch_size, minimum=1)
    rows, generator = Batches.of(x, labelled=False), np.random.default_rng(seed)
    if clusters is not None:
        rows.check_order()
        clusters = _check_clusters(clusters, rows.count)
    gradients = _Gradients(
        model, numbers(next(iter(rows))[0])[:batch_size].astype("f4"), from_logits
    )

    def search(start: np.ndarray) -> np.ndarray:
        moved, crossed = start, np.zeros(len(start), bool)
        first_prediction, gradient = gradients.step(moved)
        for _ in range(steps):
            jitter = noise * generator.standard_normal(start.shape, np.float32)
            moved = moved + step_size * np.sign(gradient) + jitter
            moved = np.clip(moved, start - radius, start + radius)
            predicted, gradient = gradients.step(moved)
            if (crossed := crossed | (predicted != first_prediction)).all():
                break
        return crossed

    def in_batches(part: Any) -> np.ndarray:
        part = numbers(part).astype(np.float32)
        starts = range(0, len(part), batch_size)
        return np.concatenate([search(part[i : i + batch_size]) for i in starts])

    critical = gather(rows, in_batches)[0]
    if clusters is None:
        return float(critical.mean())
    with np.errstate(invalid="ignore"):
        return np.bincount(_check_clusters(clusters, len(critical)), critical) / np.bincount(
            clusters
        )


def _check_clusters(clusters: Any, count: int | None) -> np.ndarray:
    ids = as_array(clusters)
    if (
        ids.ndim != 1
        or count not in (None, len(ids))
        or ids.dtype.kind not in "iu"
        or ids.min() < 0
    ):
        raise invalid("clusters", f"an integer from 0 up for each of the {count or ''} rows", ids)
    return ids


class _Gradients(keras.Model):
    """Returns the predicted classes, and the gradients that lead away from them."""

    def __init__(self, model: keras.Model, first: np.ndarray, from_logits: bool | None) -> None:
        super().__init__(autocast=False, name="gradients")
        scores = (output := Runner(model).one_output(first)).values
        if scores.ndim > 2:
            raise ValueError(
                f"Expected one prediction for each row. Received: outputs of shape {scores.shape}"
            )
        self.binary = scores.size == len(first)
        if from_logits is None:
            from_logits = are_logits(model, output)
        self.model, self.from_logits, self.built = model, from_logits, True
        run_like(self, model)
        inputs = getattr(model, "inputs", None) or []
        if any("int" in tensor.dtype for tensor in inputs) or not self.step(first)[1].any():
            raise ValueError(
                "Expected a model with a gradient by its input, which must be floats: build it "
                "with a float32 `Input`, or search from its embeddings. Received: no gradient"
            )

    def step(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logits, gradient = self.predict_on_batch(x)
        if np.isnan(logits).any() or np.isnan(gradient).any():
            raise ValueError(
                "Expected the model to give finite scores and gradients. Received: NaN"
            )
        return logits.argmax(-1), gradient

    def call(self, x: Tensor) -> tuple[Tensor, Tensor]:
        logits = self._logits(x)
        is_predicted = ops.equal(ops.argmax(logits, axis=-1)[:, None], ops.arange(logits.shape[-1]))
        others = ops.softmax(ops.where(is_predicted, -np.inf, logits))
        upstream = ops.where(is_predicted, -1.0, others)
        return logits, backend.gradients(self._logits, [x], upstream)[0]

    def _logits(self, x: Tensor) -> Tensor:
        output = single_output(infer(self.model, preprocessed(self.model, x).x))
        if not self.binary:
            return (
                ops.cast(output, "float32")
                if self.from_logits
                else unclipped_logits(output, "float32", sigmoid=False)
            )
        score = logits_behind(output)
        if score is None:
            score = output if self.from_logits else output - 0.5
        score = ops.reshape(ops.cast(score, "float32"), (-1, 1))
        return ops.concatenate([ops.zeros_like(score), score], axis=1)
