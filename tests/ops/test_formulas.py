"""Values and gradients against the plain float64 formulas."""

import functools

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from loras_keras.ops.confusion import confusion_loss
from loras_keras.ops.crossentropy import uniform_loss
from loras_keras.ops.loras import dropped, loras_loss
from tests import reference
from tests.helpers import in_mode, tensorflow_only, value_and_gradients

pytestmark = tensorflow_only  # float64; test_fast_paths.py runs everywhere
KINDS = ["integer", "one_hot", "soft", "absent"]


@pytest.mark.parametrize("spread", ["all", "others"])
@pytest.mark.parametrize("kind", KINDS)
def test_uniform(kind, spread):
    labels, logits, _ = reference.problem(0, kind)
    value, gradient = value_and_gradients(
        lambda z: uniform_loss(tf.constant(labels), z, 0.2, spread), logits
    )

    def plain(z):
        return reference.uniform(labels, z, 0.2, spread)

    assert_allclose(value, plain(logits), rtol=1e-12)
    assert_allclose(gradient, reference.gradient(plain, logits), atol=1e-7)


@functools.cache
def masked_loras(mode):
    def ours(y, z, e, mask):
        return value_and_gradients(lambda z, e: loras_loss(y, z, e * mask, 0.2, 0.3), z, e)

    return in_mode(mode, ours)


@pytest.mark.parametrize("mode", ["eager", "graph", "xla"])
@pytest.mark.parametrize(
    ("kind", "rows"), [("integer", 4), ("absent", 4), *((kind, 9) for kind in KINDS)]
)
def test_loras_with_a_given_dropout_mask(kind, mode, rows):
    """Integer labels are grouped, so it matters whether there are more rows or more classes."""
    labels, logits, embeddings = reference.problem(1, kind, rows)
    mask = (np.random.default_rng(0).random(embeddings.shape) > 0.3) / 0.7

    def plain(z=logits, e=embeddings):
        return reference.loras(labels, z, e * mask, 0.2, 0.3)

    value, by_logits, by_embeddings = masked_loras(mode)(
        tf.constant(labels), logits, embeddings, mask
    )
    assert_allclose(value, plain(), rtol=1e-10)
    assert_allclose(by_logits, reference.gradient(plain, logits), atol=1e-7)
    assert_allclose(by_embeddings, reference.gradient(lambda e: plain(e=e), embeddings), atol=1e-7)


@pytest.mark.parametrize("support", ["vocabulary", "candidates"])
def test_candidates_that_repeat_a_token_share_its_noise(support):
    generator = np.random.default_rng(0)
    candidates = np.array([[8, 9, 3, 5, 3, 1], [8, 9, 4, 4, 4, 2]])
    labels = np.array([[0, 2, 4], [3, 1, 5]])
    logits = generator.normal(size=(2, 3, 6))
    logits[0, :, 5] = -np.inf
    embeddings = generator.normal(size=(10, 3))
    y, ids = tf.constant(labels), tf.constant(candidates)

    def plain(z=logits, e=embeddings, eta=0.3):
        rows = zip(labels, z, candidates, strict=True)
        return np.array([reference.over_candidates(*row, e, 0.2, eta, support) for row in rows])

    value, by_logits, by_embeddings = value_and_gradients(
        lambda z, e: loras_loss(y, z, e, 0.2, 0.3, ids, support), logits, embeddings
    )
    assert_allclose(value, plain(), rtol=1e-10)
    assert_allclose(by_logits, reference.gradient(plain, logits), atol=1e-7)
    assert_allclose(by_embeddings, reference.gradient(lambda e: plain(e=e), embeddings), atol=1e-7)

    size = 10 if support == "vocabulary" else None
    uniform = uniform_loss(y, tf.constant(logits), 0.2, candidates=ids, vocabulary_size=size)
    assert_allclose(uniform, plain(e=np.ones((10, 3)), eta=0), rtol=1e-10)


def test_confusion_among_candidates_is_confusion_among_their_classes():
    """A token in two positions acts as one class, if it is as likely in both."""
    _, logits, embeddings = reference.problem(0, rows=3)
    candidates, labels = np.array([0, 1, 2, 3, 4, 2]), np.array([2, 0, 4])
    spread = logits[:, candidates] - np.log(2) * (candidates == 2)
    y, ids = tf.constant(labels[None]), tf.constant(candidates[None])
    value, _, by_embeddings = value_and_gradients(
        lambda z, e: confusion_loss(y, z, e, 0.2, ids), spread[None], embeddings
    )
    targets = 0.8 * (labels == 2) + 0.2 * (labels != 2) * [
        reference.softmax(np.where(np.arange(5) == k, -np.inf, embeddings @ embeddings[k]))[2]
        for k in labels
    ]
    plain = reference.confusion(labels, logits, embeddings, 0.2)[0]
    assert_allclose(value[0], plain + targets * np.log(2))
    embedding_loss = reference.gradient(
        lambda e: reference.confusion(labels, logits, e, 0.2)[1], embeddings
    )
    assert_allclose(by_embeddings, embedding_loss, atol=1e-7)


@given(st.integers(0, 10**6), st.integers(1, 9), st.integers(3, 12), st.sampled_from(KINDS))
def test_float32_with_an_alpha_for_each_row(seed, rows, num_classes, kind):
    labels, logits, embeddings = reference.problem(seed, kind, rows, num_classes)
    alphas = np.random.default_rng(seed).random(rows)
    y, z, e, a = (
        tf.constant(x, tf.float32 if x.dtype == float else None)
        for x in (labels, logits, embeddings, alphas)
    )
    for i, (ours, uniform) in enumerate(
        zip(loras_loss(y, z, e, a, 0.1), uniform_loss(y, z, a), strict=True)
    ):
        row = labels[i : i + 1], logits[i : i + 1]
        assert_allclose(ours, reference.loras(*row, embeddings, alphas[i], 0.1)[0], atol=2e-5)
        assert_allclose(uniform, reference.uniform(*row, alphas[i])[0], atol=2e-5)


def test_a_row_without_classes_costs_nothing_and_an_absent_label_everything():
    logits = np.array([[-np.inf] * 3, [0, -np.inf, 1], [0, 1, 2]], "float32")
    labels = tf.constant([0, 1, 2])
    for loss in (
        lambda z: uniform_loss(labels, z, 0.0),
        lambda z: loras_loss(labels, z, tf.eye(3), 0.1, 0.1),
    ):
        value, gradient = value_and_gradients(loss, logits)
        assert value.numpy()[:2].tolist() == [0, np.inf]
        assert np.isfinite(gradient).all()


def test_dropout_scales_what_it_keeps_and_follows_the_step():
    first, again, second = (dropped(tf.ones((200, 25)), 0.2, 7, step) for step in (0, 0, 1))
    assert set(np.unique(first)) == {0, 1.25}
    assert np.mean(first) == pytest.approx(1, abs=0.03)
    assert_allclose(first, again)
    assert np.any(first != second)


def test_noise_is_computed_once_for_each_distinct_label(monkeypatch):
    shapes = []
    matmul = keras.ops.matmul
    monkeypatch.setattr(keras.ops, "matmul", lambda a, b: shapes.append(a.shape) or matmul(a, b))
    loras_loss(tf.constant([3, 9, 3, 3, 9, 3]), tf.zeros((6, 50)), tf.ones((50, 4)), 0.1, 0.1)
    assert shapes == [(2, 4)]
