import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

import loras_keras as lk
from loras_keras.ops import fused
from tests import reference
from tests.helpers import (
    BACKEND,
    each_policy,
    numpy,
    tensorflow_only,
    untraced,
    with_random_embeddings,
)

GENERATOR = np.random.default_rng(0)
TOKENS = np.array([[1, 2, 3, 4, 0], [5, 6, 0, 0, 0], [2, 2, 7, 1, 3]])
LABELS = np.array([[0, 4, -1, 2, 9999], [1, 1, 0, 0, 0], [3, 0, 4, 2, 1]])
COUNTED = (TOKENS > 0) & (LABELS >= 0)
OPTIONS = {"from_logits": True, "ignore_class": -1, "class_weight": {1: 2.0}}
LOSSES = {
    "uniform": lambda k: lk.losses.UniformSmoothing(**OPTIONS),
    "prior": lambda k: lk.losses.PriorSmoothing(np.arange(k), **OPTIONS),
    "max_suppression": lambda k: lk.losses.MaxSuppression(**OPTIONS),
    "loras": lambda k: with_random_embeddings(lk.losses.LoRAS(k, rank=2, seed=0, **OPTIONS)),
    "confusion": lambda k: with_random_embeddings(lk.losses.ConfusionSmoothing(k, **OPTIONS)),
}


@pytest.fixture(autouse=True)
def _blocks_of_four(monkeypatch):
    monkeypatch.setattr(fused, "_CELLS", 0)
    monkeypatch.setattr(fused, "_FEWEST_ROWS", 4)


def embedding():
    start = keras.initializers.RandomNormal(stddev=1.0, seed=0)
    return keras.layers.Embedding(8, 3, embeddings_initializer=start, mask_zero=True)


def fused_model(loss, num_classes, optimizer="sgd", **options):
    tokens, labels = (keras.Input((None,), dtype="int32") for _ in range(2))
    start = keras.initializers.RandomNormal(stddev=1.0, seed=1)
    head = lk.layers.FusedHead(num_classes, loss, adds_loss=True, kernel_initializer=start)
    model = keras.Model([tokens, labels], head(embedding()(tokens), labels))
    model.compile(optimizer, auto_scale_loss=False, **options)
    return model


def check_against_dense(name, num_classes, tolerance, **options):
    start = keras.initializers.RandomNormal(stddev=1.0, seed=1)
    inner = keras.Sequential(
        [embedding(), keras.layers.Dense(num_classes, kernel_initializer=start)]
    )
    logits = numpy(inner(TOKENS)).astype(float)[COUNTED]
    dense = lk.attach(inner, loss := LOSSES[name](num_classes))
    dense.compile(keras.optimizers.SGD(1.0), loss, auto_scale_loss=False)
    model = fused_model(
        LOSSES[name](num_classes), num_classes, keras.optimizers.SGD(1.0), **options
    )

    losses, predicted, confidences = model.predict([TOKENS, LABELS], verbose=0)
    assert not losses[~COUNTED].any()
    assert_allclose(logits[np.arange(len(logits)), predicted[COUNTED]], logits.max(1), tolerance)
    assert_allclose(
        confidences[COUNTED], [max(reference.softmax(z)) for z in logits], 5 * tolerance
    )
    with untraced():
        expected = dense.fit(TOKENS, LABELS, shuffle=False, verbose=0).history["loss"]
    found = model.fit([TOKENS, LABELS], shuffle=False, verbose=0).history["loss"]
    assert_allclose(found, expected, rtol=tolerance)
    weights = [{w.name: w.numpy() for w in one.trainable_weights} for one in (model, dense)]
    assert weights[0].keys() == weights[1].keys()
    for key, value in weights[1].items():
        assert_allclose(weights[0][key], value, atol=tolerance, err_msg=key)


@pytest.mark.parametrize("name", LOSSES)
def test_equals_a_dense_layer_and_the_loss(name):
    with untraced(unless=name in ("uniform", "loras")):
        check_against_dense(name, 5, 1e-5)


@each_policy
@pytest.mark.slow
def test_with_many_classes_in_each_precision(policy):
    keras.config.set_dtype_policy(policy)
    check_against_dense("loras", 600, 1e-5 if policy == "float32" else 0.02)


@tensorflow_only
@pytest.mark.parametrize("options", [{"jit_compile": True}, {"run_eagerly": True}])
def test_under_xla_and_eagerly(options):
    check_against_dense("loras", 600, 1e-5, **options)


@tensorflow_only
def test_under_mirrored_strategy(strategy):
    x = [TOKENS[[2, 2]], np.array([LABELS[2], LABELS[2, ::-1]])]
    alone, loss = fused_model(LOSSES["confusion"](600), 600), LOSSES["confusion"](600)
    with strategy.scope():
        mirrored = fused_model(loss, 600)
    with untraced():
        alone.fit(x, verbose=0)
    mirrored.fit(x, verbose=0)
    for found, expected in zip(mirrored.trainable_weights, alone.trainable_weights, strict=True):
        assert_allclose(found, expected, atol=1e-6)


@tensorflow_only
def test_no_tensor_holds_all_the_logits():
    head = lk.layers.FusedHead(600, lk.losses.LoRAS(600))
    head.build((None, 3))

    @tf.function(autograph=False)
    def step(states, labels):
        with tf.GradientTape() as tape:
            value = head(states, labels, training=True)[0]
        return tape.gradient(value, head.trainable_weights)

    graph = step.get_concrete_function(tf.zeros((77, 3)), tf.zeros(77, tf.int32)).graph
    shapes = {tuple(t.shape) for op in graph.get_operations() for t in op.outputs if t.shape}
    assert (3, 600) in shapes
    assert (77, 600) not in shapes


@untraced()
def test_saves_with_its_l_and_anneals(tmp_path):
    model, x = fused_model(LOSSES["loras"](5), 5, "adam"), [TOKENS, LABELS]
    history = model.fit(x, epochs=2, callbacks=[lk.callbacks.AlphaSchedule()], verbose=0).history
    assert history["alpha"][-1] == 0.005
    model.save(tmp_path / "model.keras")
    twin = keras.models.load_model(tmp_path / "model.keras")
    assert twin.layers[-1].loss.alpha == 0.1
    histories = [one.fit(x, epochs=2, shuffle=False, verbose=0).history for one in (model, twin)]
    assert histories[0] == histories[1]


def test_logits_and_labels_with_a_trailing_axis():
    head = lk.layers.FusedHead(5, lk.losses.UniformSmoothing(), use_bias=False)
    states, labels = GENERATOR.normal(size=(6, 3)).astype("float32"), np.arange(6) % 5
    logits = numpy(head(states))
    losses, predicted, _ = map(numpy, head(states, labels[:, None]))
    assert_allclose(logits, states @ head.kernel.numpy(), atol=1e-6)
    assert_allclose(losses, reference.uniform(labels, logits.astype(float), 0.1), rtol=1e-5)
    assert_array_equal(predicted, logits.argmax(1))
    assert not head.losses
    inputs = keras.Input((3,))
    serving = keras.Model(inputs, head(inputs))
    assert any(weight is head.kernel for weight in serving.weights)
    assert_allclose(serving.predict(states, verbose=0), logits, atol=1e-6)


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="a loss from `lk"):
        lk.layers.FusedHead(5, keras.losses.SparseCategoricalCrossentropy())
    with pytest.raises(ValueError, match=r"for 6 classes.*for 5 classes"):
        lk.layers.FusedHead(6, lk.losses.LoRAS(5))
    head, states = lk.layers.FusedHead(5, lk.losses.UniformSmoothing()), np.ones((2, 3))
    with pytest.raises(ValueError, match=r"one integer label.*labels.shape=\(2, 5\)"):
        head(states, np.eye(5)[:2])
    with pytest.raises(ValueError, match=r"in \[0, 5\).*Received: 7"):
        head(states, np.array([0, 7]))
    if BACKEND == "jax":
        model = fused_model(lk.losses.UniformSmoothing(), 5)
        assert np.isnan(model.evaluate([TOKENS, LABELS], verbose=0))
