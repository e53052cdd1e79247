"""The losses work wherever Keras's own cross-entropy does."""

import json

import keras
import numpy as np
import pytest
import tensorflow as tf
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.special import softmax

import loras_keras as lk
from tests import reference
from tests.helpers import (
    BACKEND,
    classifier,
    numpy,
    table,
    tensorflow_only,
    untraced,
    value_and_gradients,
    with_random_embeddings,
)

K = 5
LABELS, LOGITS, _ = reference.problem(0, rows=12)
LOGITS = LOGITS.astype("float32")


@pytest.fixture(params=["uniform", "loras", "prior"])
def make(request):
    """Makes a loss that equals Keras's smoothed cross-entropy."""

    def loss(alpha=0.1, num_classes=K, **kwargs):
        kwargs.setdefault("from_logits", True)
        if request.param == "uniform":
            return lk.losses.UniformSmoothing(alpha, **kwargs)
        if request.param == "prior":
            return lk.losses.PriorSmoothing(np.ones(num_classes), alpha, **kwargs)
        return lk.losses.LoRAS(num_classes, alpha, eta=0, dropout=0, trainable=False, **kwargs)

    return loss


def smoothed(**kwargs):
    return keras.losses.CategoricalCrossentropy(label_smoothing=0.1, from_logits=True, **kwargs)


@pytest.mark.parametrize(
    "reduction", ["sum_over_batch_size", "sum", "mean_with_sample_weight", None]
)
def test_equals_keras_with_sample_weights(make, reduction):
    weights, one_hot = np.linspace(0, 2, 12), np.eye(K)[LABELS]
    expected = value_and_gradients(
        lambda z: smoothed(reduction=reduction)(one_hot, z, weights), LOGITS
    )
    for labels in (
        LABELS,
        LABELS[:, None],
        LABELS.astype("uint8"),
        1.0 * LABELS,
        one_hot,
        one_hot > 0,
    ):
        loss = make(reduction=reduction)
        found = value_and_gradients(lambda z: loss(labels, z, weights), LOGITS)  # noqa: B023
        assert_allclose(found[0], expected[0], rtol=1e-5)
        assert_allclose(found[1], expected[1], atol=1e-6)


def test_soft_labels_and_a_single_row(make):
    soft = reference.problem(0, "soft", rows=12)[0]
    assert_allclose(make()(soft, LOGITS), smoothed()(soft, LOGITS), rtol=1e-5)
    assert_allclose(make()(2, LOGITS[0]), smoothed()(np.eye(K)[2], LOGITS[0]), rtol=1e-5)


def test_probabilities(make):
    loss = make(from_logits=False)
    probabilities = tf.nn.softmax(LOGITS).numpy()
    assert_allclose(loss(LABELS, probabilities), make()(LABELS, LOGITS), rtol=1e-5)
    # A probability of zero deletes no class.
    assert float(loss([0], [[1.0, 0, 0, 0, 0]])) == pytest.approx(-0.08 * np.log(1e-7), rel=1e-4)


@tensorflow_only
@pytest.mark.parametrize(
    "softmax", [keras.activations.softmax, keras.layers.Softmax(), tf.nn.softmax]
)
def test_uses_the_logits_behind_a_softmax(make, softmax):
    loss = make(from_logits=False)
    found = tf.function(lambda z: loss(LABELS, softmax(z)), autograph=False)(20 * LOGITS)
    assert_allclose(found, make()(LABELS, 20 * LOGITS), rtol=1e-5)


@pytest.mark.parametrize("axis", [1, -1])
@pytest.mark.parametrize("ignored", [-1, 255, 0])
def test_segmentation_masks_with_an_ignored_class(make, axis, ignored):
    labels, logits = LABELS.reshape(2, 2, 3).copy(), LOGITS.reshape(2, 2, 3, K)
    labels[0, 0] = ignored
    kept = labels != ignored
    expected = smoothed()(np.eye(K)[labels[kept]], logits[kept])
    loss, moved = make(axis=axis, ignore_class=ignored), np.moveaxis(logits, -1, axis)
    for y in (labels, np.expand_dims(labels, axis), tf.one_hot(labels, K, axis=axis).numpy()):
        assert_allclose(loss(y, moved), expected, rtol=1e-5)


def test_nothing_in_an_ignored_row_reaches_the_result(make):
    logits = np.array([[np.nan] * K, [-np.inf] * K], "float32")
    value, gradient = value_and_gradients(lambda z: make(ignore_class=-1)([-1, -1], z), logits)
    assert value == 0
    assert not np.any(numpy(gradient))


@pytest.mark.parametrize("attach", [False, True])
def test_keras_masks_in_fit(make, attach):
    tokens = np.array([[1, 2, 0, 0], [3, 1, 2, 0]])
    labels = np.array([[1, 4, 99, 99], [0, 2, 3, 99]])
    model = keras.Sequential(
        [keras.layers.Embedding(4, 3, mask_zero=True), keras.layers.Dense(K, "softmax")]
    )
    expected = make(from_logits=False)(labels[tokens > 0], numpy(model(tokens))[tokens > 0])
    loss = make(from_logits=False)
    model = lk.attach(model, loss) if attach else model
    model.compile("sgd", loss)
    with untraced(unless=isinstance(loss, lk.losses.UniformSmoothing)):
        assert_allclose(model.fit(tokens, labels, verbose=0).history["loss"], expected, rtol=1e-5)


@pytest.mark.parametrize("class_weight", [{1: 3.0, 4: 0.5}, np.array([1, 3, 1, 1, 0.5])])
def test_class_weights(make, class_weight):
    weights = np.array([1, 3, 1, 1, 0.5])
    soft = reference.problem(0, "soft", rows=12)[0]
    loss = make(class_weight=class_weight)
    assert_allclose(loss(LABELS, LOGITS), make()(LABELS, LOGITS, weights[LABELS]), rtol=1e-6)
    assert_allclose(loss(soft, LOGITS), make()(soft, LOGITS, soft @ weights), rtol=1e-6)


@untraced()
def test_class_weights_given_to_fit(make):
    x, y = table()
    model = classifier()
    expected = numpy(make(class_weight={1: 3.0})(y, model(x)))
    model.compile("sgd", make())
    history = model.fit(x, y, class_weight={1: 3.0}, verbose=0).history
    assert_allclose(history["loss"], expected, rtol=1e-5)


@tensorflow_only
def test_shapes_known_only_when_running(make):
    loss = make()
    specs = [tf.TensorSpec([None, None], tf.int64), tf.TensorSpec([None, None, None])]
    traced = tf.function(lambda y, z: loss(y, z), input_signature=specs, autograph=False)
    assert_allclose(traced(LABELS[None], LOGITS[None]), loss(LABELS, LOGITS), rtol=1e-6)
    assert traced(np.zeros((0, 3), int), np.zeros((0, 3, K), "float32")) == 0


@tensorflow_only
def test_only_a_loss_without_weights_can_be_made_inside_a_traced_function():
    def uniform(z):
        return lk.losses.UniformSmoothing(from_logits=True)(LABELS, z)

    assert_allclose(tf.function(uniform)(LOGITS), uniform(LOGITS), rtol=1e-6)
    with pytest.raises(ValueError, match="create it once"):
        tf.function(lambda: lk.losses.LoRAS(K))()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_keeps_large_labels_and_sums(make, dtype):
    size = 250_000  # a K × K matrix would take 250 GB
    logits = np.zeros((1, size))
    logits[0, 200_001] = 16
    found = make(num_classes=size, dtype=dtype)([200_001], keras.ops.cast(logits, dtype))
    log_sum = np.log(np.exp(logits).sum())
    assert keras.ops.dtype(found) == dtype
    assert float(found) == pytest.approx(log_sum - 0.9 * 16, rel=0.01)


@tensorflow_only
@pytest.mark.parametrize("jit_compile", [False, True])
def test_setting_alpha_reaches_a_traced_step(make, jit_compile):
    x, y = table()
    model, loss = classifier(), make()
    model.compile("sgd", loss, jit_compile=jit_compile)
    model.evaluate(x, y, verbose=0)
    loss.alpha = tf.constant(0.4, tf.float64)
    assert_allclose(model.evaluate(x, y, verbose=0), make(0.4)(y, model(x)), rtol=1e-5)
    assert loss.get_config()["alpha"] == 0.4


def test_config_survives_json(make):
    loss = make(
        0.3, ignore_class=0, class_weight={1: 2}, reduction="sum", name="x", dtype="float64"
    )
    config = json.loads(json.dumps(keras.losses.serialize(loss)))
    twin = keras.losses.deserialize(config)
    assert twin.get_config() == loss.get_config()
    assert BACKEND == "jax" or keras.ops.dtype(twin(LABELS, LOGITS)) == "float64"
    assert twin(LABELS, LOGITS) == loss(LABELS, LOGITS)


def test_the_loras_class_matches_the_formula_whatever_the_dropout():
    loss = lk.losses.LoRAS(K, 0.2, rank=3, eta=0.3, trainable=False, from_logits=True)
    loss = with_random_embeddings(loss)
    embeddings = loss.label_embeddings.numpy()
    expected = reference.loras(LABELS, LOGITS.astype(float), embeddings, 0.2, 0.3).mean()
    assert_allclose(loss(LABELS, LOGITS), expected, rtol=1e-5)
    assert not np.allclose(loss.noise([4], training=True), loss.noise([4]))


@pytest.mark.parametrize("dropout", [0, 0.5])
@pytest.mark.parametrize("kind", [lk.losses.LoRAS, lk.layers.LoRAS])
def test_the_noise_that_is_shown_is_the_mean_of_what_training_uses(kind, dropout):
    loras = with_random_embeddings(kind(K, rank=3, dropout=dropout))
    masks = np.random.default_rng(5).random((40_000, K, 3)) >= dropout
    tables = loras.label_embeddings.numpy().astype(float) * masks / (1 - dropout)
    expected = softmax(tables @ tables.swapaxes(1, 2), axis=-1).mean(0)
    assert_allclose(numpy(loras.noise([4, 0, 4])), expected[[4, 0, 4]], atol=0.02 * dropout + 1e-6)


def test_with_few_classes_the_noise_is_shown_on_the_label_and_equal_classes_tie():
    loss = lk.losses.LoRAS(10)
    noise = numpy(loss.noise(range(10)))
    assert noise.diagonal().min() > 0.99
    assert_allclose(noise[0, 1:], noise[0, 1], rtol=0.05)
    title = lk.calibration.plot_noise(loss, ax=Figure().subplots()).get_title()
    assert title.startswith(f"{noise.diagonal().mean():.2%} of the noise falls on the label")


@pytest.mark.parametrize(
    ("labels", "scores", "options", "message"),
    [
        ([0, 7], LOGITS[:2], {}, r"integer labels in \[0, 5\).*Received: 7"),
        ([0, -1], LOGITS[:2], {}, "Received: -1"),
        ([0, 1.5], LOGITS[:2], {}, "Received: 1.5"),
        ([[0, 0, 3, 0, 0]], LOGITS[:1], {}, r"soft labels in \[0, 1\]. Received: 3"),
        (np.eye(4)[:2], LOGITS[:2], {}, r"all 5 classes.*y_true.shape=\(2, 4\)"),
        ([0], LOGITS[:2], {}, r"y_true.shape=\(1,\), y_pred.shape=\(2, 5\)"),
        ([0, 2], LOGITS[:2, :1], {}, "for a sigmoid output.*Received: 2|Received: 1 output"),
        ([0, 1], LOGITS[:2], {"axis": 2}, "class axis 2"),
        ([0, 1], LOGITS[:2], {"from_logits": False}, "pass `from_logits=True`"),
        ([0, 1], LOGITS[:2], {"class_weight": [1, 2]}, "Expected 5 weights.*Received: 2"),
        ([0, 1], LOGITS[:2], {"class_weight": {5: 2}}, r"classes in \[0, 5\)"),
        ([0, 1], LOGITS[:2], {"alpha": 1.0}, r"in \[0, 1\). Received: alpha=1.0"),
        ([0, 1], LOGITS[:2], {"alpha": -0.1}, "Received: alpha=-0.1"),
        ([0, 1], LOGITS[:2], {"alpha": float("nan")}, "Received: alpha=nan"),
    ],
)
def test_mistakes_are_named(make, labels, scores, options, message):
    with pytest.raises(ValueError, match=message):
        make(**options)(labels, scores)


def test_a_wrong_class_count_is_named():
    with pytest.raises(ValueError, match=r"Expected 6 classes.*Received: 5 classes"):
        lk.losses.LoRAS(6, trainable=False, from_logits=True)(LABELS, LOGITS)


@tensorflow_only
def test_a_bad_label_raises_in_a_graph_and_is_nan_under_xla(make):
    (x, y), in_graph, under_xla = table(), classifier(), classifier()
    in_graph.compile("sgd", make(), jit_compile=False)
    under_xla.compile("sgd", make(), jit_compile=True)
    for label in (5, -1):
        y[3] = label
        with pytest.raises(tf.errors.InvalidArgumentError, match=rf"\[0, 5\).*Received:\W+{label}"):
            in_graph.fit(x, y, verbose=0)
        under_xla.set_weights(classifier().get_weights())
        assert np.isnan(under_xla.fit(x, y, verbose=0).history["loss"][0])


@tensorflow_only
def test_a_softmax_passed_as_logits_is_not_applied_twice(make):
    with pytest.warns(UserWarning, match="comes from a softmax"):
        found = make()(LABELS, keras.activations.softmax(tf.constant(LOGITS)))
    assert found == make()(LABELS, LOGITS)


@tensorflow_only
def test_labels_of_unknown_width_are_never_broadcast(make):
    loss, specs = make(), [tf.TensorSpec([None, None])]
    traced = tf.function(lambda y: loss(y, LOGITS), input_signature=specs, autograph=False)
    assert_allclose(traced(tf.one_hot(LABELS, K)), loss(LABELS, LOGITS), rtol=1e-6)
    with pytest.raises(tf.errors.InvalidArgumentError):
        traced(tf.ones((12, 1)))
