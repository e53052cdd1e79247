"""Every method in `METHODS` goes through the same checks. A new method needs no entry here."""

import json

import keras
import numpy as np
import pytest
from keras import ops
from numpy.testing import assert_allclose

import loras_keras as lk
from loras_keras.losses.smoothing_loss import Candidates
from loras_keras.methods import METHODS, make_loss, takes
from tests import reference
from tests.helpers import in_default_mode, numpy, value_and_gradients

K = 7
GENERATOR = np.random.default_rng(0)
PRIOR, EMBEDDINGS = np.arange(1.0, K + 1), GENERATOR.normal(size=(K, 2))
LOGITS = GENERATOR.normal(size=(2, 3, 4)).astype("float32")
LABELS = np.array([[0, 3, 1], [2, 2, 0]], "int32")
CLASSES = np.array([[6, 0, 3, 2], [1, 5, 6, 4]], "int32")  # what the columns may stand for
ALPHAS = np.array([[0, 0.1, 0.2], [0.3, 0.4, 0.5]], "float32")

pytestmark = pytest.mark.parametrize("method", METHODS)


def make(method, classes=range(4), **arguments):
    """Makes the loss for some of the K classes. Without η or trust, only α sets the smoothing."""
    offered = {
        "num_classes": len(classes),
        "prior": PRIOR[classes],
        "alphas": [0.1, 0.3],
        "rank": 2,
        "eta": 0,
        "strength": 0,
        "trainable": False,
    }
    loss = make_loss(method, offered, from_logits=True, **arguments)
    if hasattr(loss, "label_embeddings"):
        loss.label_embeddings.assign(EMBEDDINGS[classes])
    return loss


def targets(method):
    if not takes(method, "alphas"):
        return LABELS
    return np.concatenate([np.eye(4)[LABELS], -1 - LABELS[..., None] % 2], axis=-1)


def differentiated(function, logits=LOGITS):
    return [numpy(x) for x in in_default_mode(lambda z: value_and_gradients(function, z))(logits)]


def test_the_config_survives_json(method):
    loss = make(method, ignore_class=-1, class_weight={1: 2}, reduction="sum", name="x")
    loss.alpha = 0.25
    twin = lk.losses.get(json.loads(json.dumps(keras.losses.serialize(loss))))
    assert (type(twin), twin.get_config()) == (type(loss), loss.get_config())


def test_extreme_and_absent_logits_give_a_finite_value_and_gradient(method):
    logits = np.where(np.arange(4) == (LABELS[..., None] + 1) % 4, -np.inf, 1000 * LOGITS)
    loss = make(method)
    value, gradient = differentiated(lambda z: loss(targets(method), z), logits.astype("float32"))
    assert np.isfinite(value)
    assert np.isfinite(gradient).all()
    assert gradient.any()


def test_alpha_zero_is_cross_entropy(method):
    loss = make(method, reduction=None)
    loss.alpha = 0
    value, gradient = differentiated(lambda z: loss(targets(method), z))
    probabilities = np.apply_along_axis(reference.softmax, -1, LOGITS)
    assert_allclose(value, -(np.eye(4)[LABELS] * np.log(probabilities)).sum(-1), rtol=1e-5)
    assert_allclose(gradient, probabilities - np.eye(4)[LABELS], atol=1e-6)


def test_each_row_can_have_its_own_alpha(method):
    loss, labels = make(method), ops.convert_to_tensor(LABELS)

    @in_default_mode
    def step(alpha):
        return value_and_gradients(lambda z: loss.step_losses(labels, z, alpha), LOGITS)

    value, gradient = map(numpy, step(ops.convert_to_tensor(ALPHAS)))
    assert value[1, 2] != pytest.approx(numpy(step(ops.zeros((2, 3)))[0])[1, 2])
    for row, alpha in np.ndenumerate(ALPHAS):
        expected = [numpy(x)[row] for x in step(ops.full((2, 3), alpha))]
        assert_allclose(value[row], expected[0], rtol=1e-5)
        assert_allclose(gradient[row], expected[1], atol=1e-6)


def test_candidates_equal_a_loss_for_those_classes_alone(method):
    loss, alone = make(method, range(K)), [make(method, classes) for classes in CLASSES]
    labels, ids, alphas = map(ops.convert_to_tensor, (LABELS, CLASSES, ALPHAS))

    def one_by_one(z):
        return ops.stack([alone[i].step_losses(labels[i], z[i], alphas[i]) for i in range(2)])

    candidates = Candidates(ids, K, "candidates")
    found = differentiated(lambda z: loss.step_losses(labels, z, alphas, candidates))
    for ours, expected in zip(found, differentiated(one_by_one), strict=True):
        assert_allclose(ours, expected, atol=1e-5)
