import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy.special import expit

import loras_keras as lk
from loras_keras.methods import make_loss
from tests import reference
from tests.helpers import (
    BACKEND,
    classifier,
    in_default_mode,
    table,
    tensorflow_only,
    untraced,
    value_and_gradients,
)

GENERATOR = np.random.default_rng(0)
LOGITS = 2 * GENERATOR.normal(size=(6, 3))
LABELS = GENERATOR.integers(2, size=(6, 3))


def evaluated(loss, labels, scores):
    function = in_default_mode(lambda z: loss(labels, z))
    return value_and_gradients(function, scores.astype("float32"))


@pytest.mark.parametrize(
    ("labels", "logits"),
    [(LABELS, LOGITS), (expit(-LOGITS), LOGITS), (LABELS[:, 0], LOGITS[:, :1])],
    ids=["multi-label", "soft", "one output"],
)
def test_value_and_gradient(labels, logits):
    def plain(z):
        return reference.binary(labels.reshape(z.shape), z, 0.2).mean()

    value, gradient = evaluated(lk.losses.BinarySmoothing(0.2, from_logits=True), labels, logits)
    assert float(value) == pytest.approx(plain(logits), rel=1e-5)
    assert_allclose(gradient, reference.gradient(plain, logits), atol=1e-6)


def test_unknown_labels_and_class_weights_apply_to_each_output():
    labels = np.where(np.eye(6, 3), -1, LABELS)
    weights = pd.Series({1: 1.0, 0: 10.0})
    loss = lk.losses.BinarySmoothing(ignore_class=-1, class_weight=weights, reduction=None)
    loss = keras.losses.deserialize(keras.losses.serialize(loss))
    each = reference.binary(labels, LOGITS, 0.1) * np.where(labels == 0, 10, 1)
    value, gradient = evaluated(loss, labels, expit(LOGITS))
    assert_allclose(value, np.mean(each, 1, where=labels >= 0), rtol=1e-4)
    assert not np.asarray(gradient)[labels < 0].any()


@untraced()
@pytest.mark.parametrize("outputs", [1, 3])
def test_trains_as_keras_does(outputs):
    x, weights = table(6)[0], np.arange(6.0)
    results = []
    for loss in lk.losses.BinarySmoothing(), keras.losses.BinaryCrossentropy(label_smoothing=0.1):
        model = classifier(outputs, "sigmoid")
        model.compile(keras.optimizers.SGD(1.0), loss)
        value = model.train_on_batch(x, LABELS[:, :outputs], weights)
        results.append(np.r_[value, model.get_weights()[0].ravel()])
    assert_allclose(*results, atol=1e-5)


@tensorflow_only
@pytest.mark.parametrize("method", ["uniform", "max_suppression", "prior", "loras", "confusion"])
def test_every_loss_reads_one_output_as_two_classes(method):
    offered = {"prior": pd.Series({1: 3, 0: 1}), "num_classes": 2, "seed": 0}
    z, y = LOGITS[:, :1], LABELS[:, 0]
    expected = make_loss(method, offered, from_logits=True)(y, np.c_[0 * z, z])
    assert_allclose(make_loss(method, offered)(y, expit(z)), expected, rtol=1e-5)
    if method == "prior":
        plain = reference.prior(y, np.c_[0 * z, z], np.array([1, 3]), 0.1)
        assert_allclose(expected, plain.mean(), rtol=1e-5)


def test_multi_hot_labels_are_sent_to_binary_smoothing():
    with pytest.raises(ValueError, match="BinarySmoothing"):
        lk.losses.UniformSmoothing()([[1, 1, 0]], [[0.9, 0.8, 0.1]])
    model = classifier(3, "sigmoid")
    model.compile("sgd", lk.losses.UniformSmoothing(), jit_compile=BACKEND != "torch")
    if BACKEND == "torch":  # which can always raise, and so needs no warning
        with pytest.raises(ValueError, match="BinarySmoothing"):
            model.train_on_batch(table(6)[0], np.ones((6, 3)))
        return
    with pytest.warns(UserWarning, match="BinarySmoothing"):
        one_hot = model.train_on_batch(table(6)[0], np.eye(3)[[0, 1, 2] * 2])
    assert np.isfinite(one_hot)
    assert np.isnan(model.train_on_batch(table(6)[0], np.ones((6, 3))))


@tensorflow_only
@pytest.mark.parametrize("size", [5, 600])
@pytest.mark.parametrize("method", ["uniform", "max_suppression", "loras", "confusion"])
def test_a_class_masked_with_a_large_number_is_absent(method, size):
    labels, logits, _ = reference.problem(0, "absent", num_classes=size)
    offered = {"num_classes": size, "trainable": False, "seed": 0}
    found, expected = (
        evaluated(make_loss(method, offered, from_logits=True), labels, z)
        for z in (np.maximum(logits, -1e9), logits)
    )
    for pair in zip(found, expected, strict=True):
        assert_allclose(*pair, atol=1e-6, equal_nan=False)


@untraced()
@pytest.mark.parametrize("extreme", [np.finfo("float32").min, 1e30])
def test_l_survives_any_batch(extreme):
    loss = lk.losses.LoRAS(5, from_logits=True)
    model = lk.attach(keras.Sequential([keras.Input((5,)), keras.layers.Identity()]), loss)
    model.compile("adam", loss)
    labels, logits, _ = reference.problem(0)
    for batch in np.where(np.eye(7, 5), extreme, logits), logits:
        model.train_on_batch(batch, labels)
    assert np.isfinite(loss.label_embeddings.numpy()).all()


@tensorflow_only
def test_autograph_has_nothing_to_say(caplog, capfd):
    labels, logits, _ = reference.problem(0)
    losses = lk.losses.UniformSmoothing(), lk.losses.LoRAS(5), lk.losses.RobustSmoothing(5)
    metric, binary = lk.metrics.ExpectedCalibrationError(), lk.losses.BinarySmoothing()

    @tf.function
    def step(y, p):
        return [each(y, p) for each in (*losses, metric)], binary(y % 2, p[:, :1])

    step.get_concrete_function(tf.constant(labels), tf.nn.softmax(logits))
    assert "AutoGraph" not in caplog.text + "".join(capfd.readouterr())


def test_inputs_of_another_form_are_told_what_to_do():
    loss = lk.losses.UniformSmoothing()
    with pytest.raises(ValueError, match=r"loss=\{name: loss\}"):
        loss({"a": [0]}, {"a": [[0.5, 0.5]]})
    with pytest.raises(ValueError, match="to_tensor"):
        loss(tf.ragged.constant([[0], [0, 1]]), np.full((2, 2, 2), 0.5))
    with pytest.raises(ValueError, match="for balanced ones"):
        lk.losses.UniformSmoothing(class_weight="balanced")
    with pytest.raises(ValueError, match="for each output"):
        lk.losses.BinarySmoothing()(LABELS[:, 0], expit(LOGITS))
