import functools

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import ops
from numpy.testing import assert_allclose, assert_array_equal

import loras_keras as lk
from tests import reference
from tests.helpers import (
    MODES,
    each_policy,
    in_mode,
    numpy,
    table,
    tensorflow_only,
    untraced,
    value_and_gradients,
)

each_layer = pytest.mark.parametrize(
    "cls", [lk.layers.UniformSmoothing, lk.layers.LoRAS, lk.layers.ConfusionSmoothing]
)
each_kind = pytest.mark.parametrize("kind", ["integer", "one_hot", "soft"])


def loss_through(layer, labels, logits, embeddings, *more):
    """The cross-entropy against the layer's targets, plus its own terms."""
    weights = [embeddings] * len(layer.trainable_variables)
    targets, _, terms = layer.stateless_call(
        weights, layer.non_trainable_variables, labels, *more, return_losses=True
    )
    log_p = ops.where(ops.isinf(logits), 0, ops.log_softmax(logits))
    return sum(terms) - ops.mean(ops.sum(targets * log_p, -1))


def problem(kind):
    arrays = reference.problem(0, kind)
    return arrays, [a.astype("float32" if a.dtype == float else "int32") for a in arrays]


@pytest.mark.parametrize("spread", ["all", "others"])
@each_kind
def test_uniform_targets_give_the_loss(kind, spread):
    (labels, logits, _), given = problem(kind)
    found = loss_through(lk.layers.UniformSmoothing(5, 0.2, spread=spread), *given)
    assert_allclose(numpy(found), reference.uniform(labels, logits, 0.2, spread).mean(), 1e-6)


@each_kind
def test_loras_targets_and_term_give_the_loss_and_its_gradient(kind):
    (labels, logits, embeddings), (y, z, e) = problem(kind)
    layer = lk.layers.LoRAS(5, 0.2, rank=3, eta=0.3)
    value, gradient = value_and_gradients(lambda e: loss_through(layer, y, z, e), e)

    def plain(e):
        return reference.loras(labels, logits, e, 0.2, 0.3).mean()

    assert_allclose(value, plain(embeddings), 1e-6)
    assert_allclose(gradient, reference.gradient(plain, embeddings), atol=1e-6)


@pytest.mark.parametrize("kind", ["integer", "soft", "absent"])
def test_confusion_targets_train_the_model_and_its_term_trains_l(kind):
    (labels, logits, embeddings), (y, z, e) = problem(kind)
    layer = lk.layers.ConfusionSmoothing(5, 0.2, rank=3)
    found = value_and_gradients(lambda z, e: loss_through(layer, y, z, e, z), z, e)

    def plain(z=logits, e=embeddings):
        return np.mean(reference.confusion(labels, z, e, 0.2), axis=1)

    assert_allclose(found[0], plain().sum(), 1e-6)
    assert_allclose(found[1], reference.gradient(lambda z: plain(z=z)[0], logits), atol=1e-6)
    assert_allclose(found[2], reference.gradient(lambda e: plain(e=e)[1], embeddings), atol=1e-6)


def test_confusion_needs_logits_to_train():
    layer = lk.layers.ConfusionSmoothing(5)
    with pytest.raises(ValueError, match=r"layer\(labels, logits\)"):
        layer(np.arange(3), training=True)
    with pytest.raises(ValueError, match=r"shape \(3, 5\).*shape \(3, 4\)"):
        layer(np.arange(3), np.ones((3, 4)))


def test_dropout_acts_only_in_training():
    layer, labels = lk.layers.LoRAS(5, seed=1), np.arange(5)
    assert_array_equal(numpy(layer(labels)), numpy(layer(labels)))
    assert np.any(numpy(layer(labels, training=True)) != numpy(layer(labels, training=True)))


@pytest.mark.parametrize(
    "cls", [functools.partial(lk.layers.LoRAS, dropout=0), lk.layers.ConfusionSmoothing]
)
def test_noise_is_that_of_the_targets(cls):
    layer = cls(5, 0.2, rank=3)
    layer.label_embeddings.assign(reference.problem(0)[2])
    noise = numpy(layer.noise(range(5)))
    assert not layer.losses
    assert_allclose(numpy(layer(np.arange(5))), 0.8 * np.eye(5) + 0.2 * noise, atol=1e-6)
    assert layer.nearest_labels(0, 1) == [
        (1 + noise[0, 1:].argmax(), pytest.approx(noise[0, 1:].max()))
    ]


@each_layer
def test_shapes_and_masks(cls):
    layer, labels = cls(5, ignore_class=-1), np.array([[1, 4, -1]])
    targets = numpy(layer(labels))
    assert_allclose(targets.sum(-1), [[1, 1, 0]], atol=1e-6)
    assert_array_equal(numpy(layer(labels[..., None])), targets)
    assert_allclose(numpy(layer(labels, mask=labels != 4)).sum(-1), [[1, 0, 0]], atol=1e-6)
    assert layer(np.arange(5.0)).shape == (5, 5)
    assert layer(keras.Input((None,), dtype="int32")).shape == (None, None, 5)


@tensorflow_only
@each_layer
def test_in_tf_data(cls):
    layer, labels = cls(5, ignore_class=-1), np.array([1, 4, -1])
    found = list(tf.data.Dataset.from_tensor_slices(labels).map(layer))
    assert_allclose(found, layer(labels), 1e-5)


@each_layer
@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision_keeps_labels_and_targets(cls, policy):
    targets = cls(5000, dtype=policy)(np.array([4097.0]))
    assert ops.dtype(targets) == "float32"
    assert numpy(targets).argmax() == 4097


@each_layer
def test_mistakes_are_named(cls):
    with pytest.raises(ValueError, match=r"in \[0, 5\).*Received: 5"):
        cls(5)(np.array([5]))
    with pytest.raises(ValueError, match=r"5 classes.*labels.shape=\(2, 4\)"):
        cls(5)(np.eye(4)[:2])
    with pytest.raises(ValueError, match="Received: alpha=1"):
        cls(5, 1)
    if "xla" in MODES:
        assert np.isnan(in_mode("xla", cls(5))(ops.array([5]))).all()


@each_layer
@each_policy
def test_a_model_that_takes_labels_trains_and_reloads(cls, policy, tmp_path):
    keras.config.set_dtype_policy(policy)
    x, y = table()
    inputs = [keras.Input((4,)), keras.Input((), dtype="int32")]
    logits = ops.cast(keras.layers.Dense(5)(inputs[0]), "float32")
    targets = cls(5, 0.2)(inputs[1], *[logits] * (cls is lk.layers.ConfusionSmoothing))
    model = keras.Model(inputs, ops.categorical_crossentropy(targets, logits, True))
    before = [weight.numpy() for weight in model.trainable_weights]
    model.compile("adam", "mae", auto_scale_loss=False)
    with untraced(unless=policy == "mixed_float16"):
        model.fit([x, y], np.zeros(len(y)), epochs=2, verbose=0)
    assert all(
        np.any(w.numpy() != old) for w, old in zip(model.trainable_weights, before, strict=True)
    )
    model.save(tmp_path / "model.keras")
    twin = keras.models.load_model(tmp_path / "model.keras")
    assert_array_equal(numpy(twin([x, y])), numpy(model([x, y])))
