"""Each loss trains, saves and loads through `fit`, on any backend and in any precision."""

import json
import warnings

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import loras_keras as lk
from tests import reference
from tests.helpers import (
    BACKEND,
    classifier,
    each_policy,
    numpy,
    table,
    untraced,
    with_random_embeddings,
)

OPTIONS = {"from_logits": True, "ignore_class": -1}
# Each gives a loss for K classes, and its reference: the loss, and the term that trains L.
LOSSES = {
    "uniform": lambda k: (
        lk.losses.UniformSmoothing(0.2, **OPTIONS),
        lambda y, z, e: [reference.uniform(y, z, 0.2)],
    ),
    "prior": lambda k: (
        lk.losses.PriorSmoothing(np.arange(k), 0.2, **OPTIONS),
        lambda y, z, e: [reference.prior(y, z, np.arange(k), 0.2)],
    ),
    "max_suppression": lambda k: (
        lk.losses.MaxSuppression(0.2, **OPTIONS),
        lambda y, z, e: [reference.max_suppression(y, z, 0.2)],
    ),
    "loras": lambda k: (
        with_random_embeddings(lk.losses.LoRAS(k, 0.2, rank=2, dropout=0, **OPTIONS)),
        lambda y, z, e: [reference.loras(y, z, e, 0.2, 0.1)] * 2,
    ),
    "confusion": lambda k: (
        with_random_embeddings(lk.losses.ConfusionSmoothing(k, 0.2, rank=2, **OPTIONS)),
        lambda y, z, e: reference.confusion(y, z, e, 0.2),
    ),
}
# Each loss, each size and each precision is traced at least once.
TRACED = {
    ("uniform", 5, "mixed_bfloat16"),
    ("prior", 4100, "float32"),
    ("max_suppression", 5, "mixed_float16"),
    ("loras", 4100, "mixed_float16"),
    ("confusion", 5, "float32"),
}


def slope(function, x, seed):
    """Returns a random direction, and the derivative of the mean of `function` along it."""
    direction = np.random.default_rng(seed).normal(size=x.shape)
    return direction, np.mean(
        function(x + 1e-6 * direction) - function(x - 1e-6 * direction)
    ) / 2e-6


@each_policy
@pytest.mark.parametrize("num_classes", [5, 4100], ids=["few", "many"])
@pytest.mark.parametrize("name", LOSSES)
def test_a_step_of_fit_follows_the_formula(name, num_classes, policy):
    keras.config.set_dtype_policy(policy)
    (loss, plain), inner, (x, y) = LOSSES[name](num_classes), classifier(num_classes), table(8)
    learns = hasattr(loss, "label_embeddings")
    embeddings = loss.label_embeddings.numpy().astype(float) if learns else None
    logits = numpy(inner(x)).astype(float)
    model = lk.attach(inner, loss)
    model.compile(keras.optimizers.SGD(1.0), loss, auto_scale_loss=False)
    with untraced(unless=(name, num_classes, policy) in TRACED):
        history = model.fit(np.r_[x, x[:1]], np.r_[y, -1], shuffle=False, verbose=0).history

    tolerance = 1e-4 if policy == "float32" else 0.05  # half precision also makes ties for the top
    assert_allclose(history["loss"], plain(y, logits, embeddings)[0].mean(), rtol=tolerance)
    direction, expected = slope(lambda b: plain(y, logits + b, embeddings)[0], 0 * logits[0], 0)
    assert_allclose(-inner.get_weights()[1] @ direction, expected, atol=tolerance)
    if learns:
        direction, expected = slope(lambda e: plain(y, logits, e)[1], embeddings, 1)
        step = embeddings - loss.label_embeddings.numpy()
        assert_allclose(np.sum(step * direction), expected, atol=tolerance)


@pytest.mark.parametrize("name", LOSSES)
@untraced()
def test_a_saved_model_resumes_exactly(name, tmp_path):
    (loss, _), (x, y) = LOSSES[name](5), table()
    model = classifier() if BACKEND == "tensorflow" else lk.attach(classifier(), loss)
    model.compile("adam", loss)
    model.fit(x, y, verbose=0)
    model.save(tmp_path / "model.keras")
    twin = keras.models.load_model(tmp_path / "model.keras")
    assert twin.loss.get_config() == json.loads(json.dumps(loss.get_config()))
    histories = [one.fit(x, y, epochs=3, shuffle=False, verbose=0) for one in (model, twin)]
    assert histories[0].history == histories[1].history


def test_confusion_learns_which_classes_the_model_mixes_up():
    """Classes 0 and 1 have the same inputs, and so have 2 and 3."""
    y = np.arange(64) % 4
    loss = lk.losses.ConfusionSmoothing(4, from_logits=True)
    model = lk.attach(classifier(4), loss)
    model.compile(keras.optimizers.Adam(0.1), loss)
    model.fit(np.eye(4)[y // 2], y, epochs=20, verbose=0)
    assert [loss.nearest_labels(k, 1)[0][0] for k in range(4)] == [1, 0, 3, 2]
    assert_array_equal(np.diag(numpy(loss.noise(range(4)))), 0)
    (name, share), *others = loss.nearest_labels("c", names=list("abcd"))
    assert (name, len(others)) == ("d", 2)
    assert share > 0.6


def test_a_probability_model_with_many_classes_and_masks():
    tokens, labels = np.array([[1, 2, 0], [3, 0, 0]]), np.array([[599, 4, 9999], [4, -7, 0]])
    inner = keras.Sequential(
        [keras.layers.Embedding(4, 3, mask_zero=True), keras.layers.Dense(600, "softmax")]
    )
    logits = np.log(numpy(inner(tokens))[tokens > 0].astype(float))
    loss = lk.losses.LoRAS(600, trainable=False)
    inner.compile("sgd", loss)
    expected = reference.loras(labels[tokens > 0], logits, np.ones((600, 25)), 0.1, 0.1).mean()
    assert_allclose(inner.fit(tokens, labels, verbose=0).history["loss"], expected, rtol=1e-5)
    assert all(np.isfinite(weight).all() for weight in inner.get_weights())


@pytest.mark.parametrize("cls", [lk.losses.LoRAS, lk.layers.LoRAS])
@pytest.mark.parametrize("width", [2, 3, 9])
def test_l_starts_with_the_dot_products_of_given_embeddings(cls, width):
    generator = np.random.default_rng(0)
    given = generator.normal(size=(6, min(width, 3))) @ generator.normal(
        size=(min(width, 3), width)
    )
    found = cls(6, rank=3, initial_embeddings=given).label_embeddings.numpy()
    assert_allclose(found @ found.T, given @ given.T, atol=1e-4)
    with pytest.raises(ValueError, match=r"each of the 7 classes.*\(6, "):
        cls(7, initial_embeddings=given)
    with pytest.raises(ValueError, match="NaN"):
        cls(6, initial_embeddings=given * np.nan)


@pytest.mark.parametrize("cls", [lk.losses.LoRAS, lk.layers.LoRAS])
def test_loras_says_once_that_it_hardly_smooths(cls):
    with pytest.warns(UserWarning, match="72 classes.* 9[678]% .*ConfusionSmoothing") as said:
        loss = cls(72)
    assert [one.filename for one in said if "LoRAS" in str(one.message)] == [__file__]
    with warnings.catch_warnings(action="error", category=UserWarning):
        cls.from_config(loss.get_config())
        cls(1000)
        cls(72, dropout=0)


@pytest.mark.parametrize("prior", [[1], [[1, 2]], [0, 0], [1, -1], [1, np.nan], {"a": 1}, "ab"])
def test_a_prior_must_be_counts(prior):
    with pytest.raises(ValueError, match="`prior`"):
        lk.losses.PriorSmoothing(prior)
