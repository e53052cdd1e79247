import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose

from loras_keras.structural import critical_sample_ratio
from tests.helpers import BACKEND

X = np.random.default_rng(0).normal(size=(200, 6)).astype("float32")
W = np.array([1, -2, 0.5, 1, 0, 3], "float32")


def linear(outputs, activation, scale=1):
    model = keras.Sequential([keras.Input((2, 3)), keras.layers.Flatten()])
    model.add(keras.layers.Dense(outputs, activation, use_bias=False))
    model.set_weights([scale * np.stack([0 * W, W], axis=1)[:, -outputs:]])
    return model


@pytest.mark.parametrize(
    ("outputs", "activation", "scale"),
    [(2, None, 1), (2, "softmax", 500), (1, "sigmoid", 500), (1, None, 1)],
)
def test_a_linear_model_has_the_ratio_of_its_margins(outputs, activation, scale):
    """A point is critical if |w · x| < r Σ|w|. A scale of 500 saturates the probabilities."""
    scale = 1 if BACKEND == "jax" else scale  # there Keras keeps no logits behind an activation
    model, x = linear(outputs, activation, scale), X.reshape(-1, 2, 3)
    critical = np.abs(X @ W) < 0.2 * np.abs(W).sum()
    assert critical_sample_ratio(model, x, 0.2, noise=0, steps=2) == critical.mean()


def test_the_noisy_search_by_cluster():
    model, x, clusters = linear(2, None), X.reshape(-1, 2, 3), 2 * (np.abs(X @ W) > 2)
    critical = np.abs(X @ W) < 0.2 * np.abs(W).sum()
    found = critical_sample_ratio(model, x, 0.2, clusters=clusters, batch_size=100, seed=0)
    assert_allclose(found, [critical[clusters == 0].mean(), np.nan, 0], atol=0.02)
    with pytest.raises(ValueError, match="each of the 200 rows"):
        critical_sample_ratio(model, x, 0.2, clusters=clusters[1:])


@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_a_model_without_a_gradient_is_refused(dtype):
    layers = [keras.layers.Embedding(9, 2), keras.layers.GlobalAveragePooling1D()]
    model = keras.Sequential([keras.Input((3,), dtype=dtype), *layers])
    with pytest.raises(ValueError, match="no gradient"):
        critical_sample_ratio(model, np.ones((4, 3), int), 0.1)
