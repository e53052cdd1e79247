"""Every loss against the plain float64 formulas, on the path for many classes and on the other."""

import functools

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from keras import ops
from numpy.testing import assert_allclose

import loras_keras as lk
from loras_keras.ops import blocks
from loras_keras.ops.confusion import confusion_loss
from loras_keras.ops.crossentropy import max_suppression_loss, prior_loss, uniform_loss
from loras_keras.ops.loras import dropped, loras_loss
from tests import reference
from tests.helpers import BACKEND, MODES, in_mode, numpy, tensorflow_only, value_and_gradients


def counts(logits):
    return np.arange(1.0, logits.shape[-1] + 1, dtype="float32")


# Ours, and the reference's loss and the term that gives L its gradient.
METHODS = {
    "uniform": (
        lambda y, z, e: uniform_loss(y, z, 0.2),
        lambda y, z, e: [reference.uniform(y, z, 0.2)] * 2,
    ),
    "others": (
        lambda y, z, e: uniform_loss(y, z, 0.2, "others"),
        lambda y, z, e: [reference.uniform(y, z, 0.2, "others")] * 2,
    ),
    "prior": (
        lambda y, z, e: prior_loss(y, z, ops.convert_to_tensor(counts(z)), 0.2),
        lambda y, z, e: [reference.prior(y, z, counts(z), 0.2)] * 2,
    ),
    "max_suppression": (
        lambda y, z, e: max_suppression_loss(y, z, 0.2),
        lambda y, z, e: [reference.max_suppression(y, z, 0.2)] * 2,
    ),
    "loras": (
        lambda y, z, e: loras_loss(y, z, e, 0.2, 0.3),
        lambda y, z, e: [reference.loras(y, z, e, 0.2, 0.3)] * 2,
    ),
    "confusion": (
        lambda y, z, e: confusion_loss(y, z, e, 0.2),
        lambda y, z, e: reference.confusion(y, z, e, 0.2),
    ),
}
each_method = pytest.mark.parametrize("method", METHODS)


@pytest.fixture(scope="module", params=["fast", "plain"])
def path(request):
    """Blocks of 4 rows from 2 classes on, or no fast path at all."""
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "fast":
            patch.setattr(blocks, "MANY_CLASSES", 2)
            patch.setattr(blocks, "rows_a_block", lambda logits: 4)
            patch.setattr(blocks, "_CLASSES_WORTH_A_LOOP", 2)
        else:
            patch.setattr(blocks, "can_use_blocks", lambda *_: False)
        yield request.param


def tensors(*arrays):
    return [ops.cast(a, "int32" if a.dtype.kind == "i" else "float32") for a in arrays]


def differentiated(function):
    def both(y, z, e, w):
        return value_and_gradients(lambda z, e: w * function(y, z, e) + 0 * ops.sum(e), z, e)

    return both


@functools.cache
def compiled(path, method, mode):
    """One function serves several tests, since compiling it takes most of their time."""

    def both(y, z, e, w):
        def counted_rows(y, z, e):
            return ops.where(w > 0, METHODS[method][0](*blocks.set_aside(y, z, w > 0), e), 0)

        return differentiated(counted_rows)(y, z, e, w)

    return in_mode(mode, both)


def plain_results(method, labels, logits, embeddings, weights):
    def plain(part, z=logits, e=embeddings):
        return weights * METHODS[method][1](labels, z, e)[part]

    by_embeddings = 0 * embeddings
    if method in ("loras", "confusion"):
        by_embeddings = reference.gradient(lambda e: plain(1, e=e), embeddings)
    return plain(0), reference.row_gradient(lambda z: plain(0, z=z), logits), by_embeddings


def check(found, expected):
    for ours, plain, tolerance in zip(found, expected, (2e-5, 1e-5, 5e-5), strict=True):
        assert_allclose(ours, plain, atol=tolerance)


@functools.cache
def solved_problems(method):
    """Batches of one shape, so that one compiled function must take them all."""
    problems = []
    for seed, kind in enumerate(["repeats", "one label", "distinct", "some absent", "absent"]):
        labels, logits, embeddings = reference.problem(seed, rows=13, num_classes=13)
        labels = {"one label": labels * 0, "distinct": np.arange(13)}.get(kind, labels % 7)
        if "absent" in kind:
            rows = np.arange(0, 13, 3 if kind == "some absent" else 1)
            logits[rows, (labels[rows] + 1 + rows % 5) % 13] = -np.inf
        problems.append((labels, logits, embeddings, np.linspace(0.2, 1, 13)))
    return [(problem, plain_results(method, *problem)) for problem in problems]


@pytest.mark.parametrize("mode", MODES)
@each_method
def test_values_and_gradients(path, method, mode):
    for problem, expected in solved_problems(method):
        check(compiled(path, method, mode)(*tensors(*problem)), expected)


@pytest.mark.parametrize("kind", ["one_hot", "soft"])
@each_method
def test_dense_labels(method, kind):
    problem = *reference.problem(0, kind), np.linspace(0.2, 1, 7)
    check(differentiated(METHODS[method][0])(*tensors(*problem)), plain_results(method, *problem))


@pytest.mark.skipif(BACKEND == "jax", reason="JAX would compile each example anew")
@settings(max_examples=12)
@given(
    st.sampled_from(list(METHODS)),
    st.integers(0, 10**6),
    st.sampled_from(["integer", "absent"]),
    st.integers(1, 11),
    st.integers(3, 8),
)
def test_any_size(path, method, seed, kind, rows, num_classes):
    problem = *reference.problem(seed, kind, rows, num_classes), np.ones(rows)
    check(differentiated(METHODS[method][0])(*tensors(*problem)), plain_results(method, *problem))


@pytest.mark.parametrize("mode", MODES[-1:])
def test_dropout_shapes_the_gradients_and_not_the_value(path, mode):
    labels, logits, embeddings = reference.problem(0, rows=9)
    mask = (np.random.default_rng(0).random(embeddings.shape) > 0.3) / 0.7
    (kept,) = tensors(mask)
    ours = differentiated(lambda y, z, e: loras_loss(y, z, e * kept, 0.2, 0.3, undropped=e))
    found = in_mode(mode, ours)(*tensors(labels, logits, embeddings, np.ones(9)))

    def plain(z=logits, e=embeddings):
        return reference.loras(labels, z, e * mask, 0.2, 0.3)

    assert_allclose(found[0], reference.loras(labels, logits, embeddings, 0.2, 0.3), atol=2e-5)
    assert_allclose(found[1], reference.gradient(plain, logits), atol=1e-5)
    assert_allclose(found[2], reference.gradient(lambda e: plain(e=e), embeddings), atol=5e-5)


@pytest.mark.parametrize("mode", MODES[-2:])
@each_method
def test_rows_that_are_ignored_empty_impossible_or_forced(path, method, mode):
    gone = -np.inf
    labels, logits, embeddings = reference.problem(0, rows=13, num_classes=13)
    labels[:4], logits[:4] = [0, 0, 1, 2], gone
    logits[0], logits[2, [0, 2]], logits[3, 2] = np.nan, [0, 1], 2
    weights = np.minimum(np.arange(13.0), 1)
    found = compiled(path, method, mode)(*tensors(labels, logits, embeddings, weights))
    value, by_logits, by_embeddings = map(numpy, found)
    assert_allclose(value[:4], [0, 0, np.inf, 0], atol=1e-6)
    assert_allclose(value[4:], METHODS[method][1](labels[4:], logits[4:], embeddings)[0], atol=2e-5)
    assert_allclose(by_logits[[0, 1, 3]], 0, atol=1e-7)
    assert np.isfinite(by_logits).all()
    assert np.isfinite(by_embeddings).all()


@each_method
def test_nan_in_a_row_that_counts_is_not_hidden(path, method):
    labels, logits, embeddings = reference.problem(0)
    logits[2, 1] = np.nan
    value = numpy(METHODS[method][0](*tensors(labels, logits, embeddings)))
    assert np.isnan(value).tolist() == [row == 2 for row in range(7)]


@tensorflow_only
@pytest.mark.parametrize("mode", ["eager", "graph"])
@pytest.mark.parametrize("method", ["uniform", "loras"])
@pytest.mark.slow
def test_second_derivatives_are_right_or_refused(path, method, mode):
    labels, logits, embeddings = reference.problem(0)
    y, z, e = tensors(labels, logits, embeddings)

    def penalty(z):
        return tf.square(value_and_gradients(lambda z: METHODS[method][0](y, z, e), z)[1])

    def plain(z):
        return reference.gradient(lambda z: METHODS[method][1](labels, z, embeddings)[0], z, 1e-4)

    ours = in_mode(mode, functools.partial(value_and_gradients, penalty))
    if path == "fast":
        with pytest.raises(LookupError):
            ours(z)
    else:
        expected = reference.gradient(lambda z: plain(z) ** 2, logits, 1e-4)
        assert_allclose(ours(z)[1], expected, atol=1e-4)


@tensorflow_only
def test_second_derivatives_of_uniform_smoothing_with_few_classes():
    labels, logits, _ = reference.problem(0)
    loss = lk.losses.UniformSmoothing(from_logits=True, reduction="sum", dtype="float64")
    direction = np.random.default_rng(0).normal(size=logits.shape)
    _, found = value_and_gradients(
        lambda z: direction * value_and_gradients(lambda z: loss(labels, z), z)[1], logits
    )
    p = np.array([reference.softmax(row) for row in logits])
    assert_allclose(found, p * (direction - (p * direction).sum(1, keepdims=True)), atol=1e-12)


@pytest.mark.parametrize("mode", MODES)
def test_the_dropout_mask_of_a_step_is_the_same_in_every_mode(mode):
    def mask(step):
        return dropped(ops.ones((37, 5)), 0.5, 3, step)

    step = ops.convert_to_tensor(7)
    assert np.array_equal(numpy(in_mode(mode, mask)(step)), numpy(mask(step)))
