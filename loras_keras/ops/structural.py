"""Structural label smoothing (Li, Dasarathy and Berisha, 2020): an α for each cluster."""

from typing import Any

import numpy as np
from keras import ops

from loras_keras.backend import Tensor


def check_alphas(values: Any) -> np.ndarray:
    alphas = np.array(ops.convert_to_numpy(values) if ops.is_tensor(values) else values)
    if alphas.ndim != 1 or not alphas.size or alphas.dtype.kind not in "fiu":
        raise ValueError(
            "Expected `alphas` to be a list with a number for each cluster, such as "
            f"`smoother.alphas_`. Received: a {type(values).__name__} of shape {alphas.shape}"
        )
    if not ((alphas >= 0) & (alphas < 1)).all():
        raise ValueError(
            "Expected `alphas` to hold numbers in [0, 1). "
            f"Received: values from {alphas.min():g} to {alphas.max():g}"
        )
    return alphas.astype(np.float64)


def row_alphas(alphas: np.ndarray, mean: Tensor, clusters: Tensor, dtype: str) -> Tensor:
    """Returns each row's α, with `alphas` scaled so that their plain mean is `mean`."""
    ratios = alphas / alphas.mean() if alphas.any() else np.ones_like(alphas)
    return ops.minimum(ops.take(ops.convert_to_tensor(ratios, dtype), clusters) * mean, 1)
