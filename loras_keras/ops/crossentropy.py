"""What every smoothing method shares.

Throughout `ops`, logits have shape (..., C), and a column whose logit is `MASKED` or lower
does not exist for that row. Labels are integers of shape (...), or floats of shape (..., C). α is a
scalar or has one value a row.

The columns are the classes, unless `candidates` is given: for logits of shape (B, T, C), an
integer tensor (B, C) with the class that each column stands for. Columns that stand for the same
class share its noise equally.
"""

import math
from typing import NamedTuple

from keras import ops

from loras_keras.backend import Tensor

# log p of a class that has noise but is no candidate.
LOG_FLOOR = math.log(1e-7)
# People mask a class with −inf, the lowest float or −1e9. No model learns a logit this low.
MASKED = -1e8


class Prediction(NamedTuple):
    log_p: Tensor  # 0 in the columns that do not exist
    exists: Tensor


def is_dense(labels: Tensor, logits: Tensor) -> bool:
    return len(labels.shape) == len(logits.shape)


def exists(logits: Tensor) -> Tensor:
    """NaN exists, so that it shows in the result."""
    return ops.logical_not(logits <= MASKED)


def masked_log_softmax(scores: Tensor, exists: Tensor) -> Tensor:
    """Normalises over the columns that exist, and gives 0 and no gradient in the others."""
    # A row without any column would be all NaN, so it is normalised as zeros.
    filler = ops.cast(
        ops.where(ops.any(exists, axis=-1, keepdims=True), -math.inf, 0), scores.dtype
    )
    return ops.where(exists, ops.log_softmax(ops.where(exists, scores, filler)), 0)


def predict(logits: Tensor) -> Prediction:
    """Returns log p over the columns that exist."""
    kept = exists(logits)
    return Prediction(masked_log_softmax(logits, kept), kept)


def at_labels(values: Tensor, labels: Tensor) -> Tensor:
    """Returns values[y], or Σ y[k] values[k] for dense labels."""
    if is_dense(labels, values):
        return ops.sum(labels * ops.cast(values, labels.dtype), axis=-1)
    return ops.take_along_axis(values, labels[..., None], axis=-1)[..., 0]


def shares(candidates: Tensor, dtype: str) -> Tensor:
    """Returns each column's share of its class, with shape (B, 1, C)."""
    same = ops.equal(candidates[:, :, None], candidates[:, None, :])
    return 1 / ops.sum(ops.cast(same, dtype), axis=-1)[:, None, :]


def label_log_p(labels: Tensor, prediction: Prediction) -> Tensor:
    """Returns log p[y]: −inf if that column does not exist, and 0 in a row without any column."""
    impossible = ops.cast(at_labels(ops.logical_not(prediction.exists), labels), "bool")
    impossible = impossible & ops.any(prediction.exists, axis=-1)
    return ops.where(impossible, -math.inf, at_labels(prediction.log_p, labels))


def smoothed(label: Tensor, noise: Tensor, alpha: Tensor) -> Tensor:
    """Returns −(1−α) log p[y] − α Σ n log p, given `label` = log p[y] and `noise` = that sum."""
    return -(1 - alpha) * label - alpha * noise


def gradient_only(values: Tensor) -> Tensor:
    """Returns zeros that have the gradient of `values`."""
    return ops.where(ops.isinf(values), 0, values - ops.stop_gradient(values))
