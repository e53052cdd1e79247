import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

import loras_keras as lk
from tests import reference
from tests.helpers import table, value_and_gradients

each_layer = pytest.mark.parametrize("cls", [lk.layers.UniformSmoothing, lk.layers.LoRAS])


def crossentropy(targets, logits):
    return -tf.reduce_mean(tf.reduce_sum(targets * tf.nn.log_softmax(logits), -1))


@pytest.mark.parametrize("spread", ["all", "others"])
@pytest.mark.parametrize("kind", ["integer", "one_hot", "soft"])
def test_uniform_targets_give_the_loss(kind, spread):
    labels, logits, _ = reference.problem(0, kind)
    targets = lk.layers.UniformSmoothing(5, 0.2, spread=spread, dtype="float64")(labels)
    assert_allclose(
        crossentropy(targets, logits), reference.uniform(labels, logits, 0.2, spread).mean()
    )


@pytest.mark.parametrize("kind", ["integer", "one_hot", "soft"])
def test_loras_targets_and_term_give_the_loss_and_its_gradient(kind):
    labels, logits, embeddings = reference.problem(0, kind)
    layer = lk.layers.LoRAS(5, 0.2, rank=3, eta=0.3, dtype="float64")
    layer.label_embeddings.assign(embeddings)
    with tf.GradientTape() as tape:
        value = crossentropy(layer(labels), logits) + sum(layer.losses)

    def plain(e):
        return reference.loras(labels, logits, e, 0.2, 0.3).mean()

    (gradient,) = tape.gradient(value, layer.trainable_weights)
    assert_allclose(value, plain(embeddings))
    assert_allclose(gradient, reference.gradient(plain, embeddings), atol=1e-7)


def test_dropout_acts_only_in_training():
    layer, labels = lk.layers.LoRAS(5, seed=1), np.arange(5)
    assert_array_equal(layer(labels), layer(labels))
    assert np.any(layer(labels, training=True) != layer(labels, training=True))


@each_layer
def test_shapes_masks_and_tf_data(cls):
    layer, labels = cls(5, ignore_class=-1), np.array([[1, 4, -1]])
    targets = layer(labels)
    assert_allclose(np.sum(targets, -1), [[1, 1, 0]], atol=1e-6)
    assert_array_equal(layer(labels[..., None]), targets)
    assert_allclose(np.sum(layer(labels, mask=labels != 4), -1), [[1, 0, 0]], atol=1e-6)
    assert layer(np.arange(5.0)).shape == (5, 5)
    assert layer(keras.Input((None,), dtype="int32")).shape == (None, None, 5)
    assert_allclose(
        list(tf.data.Dataset.from_tensor_slices(labels[0]).map(layer)), targets[0], 1e-6
    )


@each_layer
@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision_keeps_labels_and_targets(cls, policy):
    targets = cls(5000, dtype=policy)(np.array([4097.0]))
    assert targets.dtype == "float32"
    assert np.argmax(targets) == 4097


@each_layer
def test_mistakes_are_named(cls):
    with pytest.raises(ValueError, match=r"in \[0, 5\).*Received: 5"):
        cls(5)(np.array([5]))
    with pytest.raises(ValueError, match=r"5 classes.*labels.shape=\(2, 4\)"):
        cls(5)(np.eye(4)[:2])
    with pytest.raises(ValueError, match="Received: alpha=1"):
        cls(5, 1)
    assert np.isnan(tf.function(cls(5), jit_compile=True)(tf.constant([5]))).all()


@each_layer
def test_a_model_that_takes_labels_trains_and_reloads(cls, tmp_path):
    x, y = table()
    inputs = [keras.Input((4,)), keras.Input((), dtype="int32")]
    targets = cls(5, 0.2, name="smooth")(inputs[1])
    losses = keras.ops.categorical_crossentropy(targets, keras.layers.Dense(5)(inputs[0]), True)
    model = keras.Model(inputs, losses)
    model.compile("adam", "mae")
    model.fit([x, y], np.zeros(len(y)), epochs=2, verbose=0)
    assert all(np.ptp(weight) > 0 for weight in model.trainable_weights)
    model.save(tmp_path / "model.keras")
    assert_array_equal(keras.models.load_model(tmp_path / "model.keras")([x, y]), model([x, y]))


def test_copy_head_matches_its_formula():
    generator = np.random.default_rng(0)
    decoder, encoder = generator.normal(size=(2, 3, 6)), generator.normal(size=(2, 4, 8))
    mask = np.array([[1, 1, 1, 0], [0, 1, 1, 1]], bool)
    head = lk.layers.CopyHead(5, dtype="float64")
    logits = head(decoder, encoder, mask)
    head.symbol_bias.assign(generator.normal(size=5))
    symbols, bias, kernel = head.get_weights()

    def plain(s):
        positions = np.einsum("btd,de,bse->bts", s, kernel, encoder) / np.sqrt(8)
        return np.concatenate([s @ symbols.T + bias, positions], -1)

    value, gradient = value_and_gradients(lambda s: head(s, encoder), decoder)
    assert_allclose(value, plain(decoder))
    assert_allclose(gradient, reference.gradient(plain, decoder), atol=1e-7)
    assert_array_equal(np.isneginf(logits[:, 0, 5:]), ~mask)


def test_copy_head_takes_keras_masks_and_reloads(tmp_path):
    keras.config.set_dtype_policy("mixed_bfloat16")
    inputs = [keras.Input((None,), dtype="int32") for _ in range(2)]
    embed = keras.layers.Embedding(9, 4, mask_zero=True)
    model = keras.Model(inputs, lk.layers.CopyHead(2)(*map(embed, inputs)))
    x = [np.array([[1, 2, 0, 0]]), np.array([[3, 4, 0]])]
    logits = model(x)
    assert logits.dtype == "float32"
    assert np.isneginf(logits[0, 0]).tolist() == [False] * 4 + [True]
    loss = lk.losses.UniformSmoothing(from_logits=True)
    assert_allclose(loss([[0, 3, 9, 9]], logits), loss([[0, 3]], logits.numpy()[:, :2]), rtol=1e-6)
    model.save(tmp_path / "model.keras")
    assert_array_equal(keras.models.load_model(tmp_path / "model.keras")(x), logits)
