import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import ops
from numpy.testing import assert_allclose

import loras_keras as lk
from loras_keras.losses.label_noise import LabelNoise, Verdicts
from loras_keras.losses.smoothing_loss import Candidates
from loras_keras.ops.robust import NoiseTable, robust_loss
from tests import reference
from tests.helpers import (
    BACKEND,
    in_default_mode,
    in_mode,
    numpy,
    tensorflow_only,
    untraced,
    value_and_gradients,
)

GENERATOR = np.random.default_rng(0)
RIGHT = np.arange(96) % 4
X = (2 * np.eye(4)[RIGHT] + GENERATOR.normal(0, 0.5, (96, 4))).astype("float32")
Y = np.where(GENERATOR.random(96) < 0.3, (RIGHT + 1) % 4, RIGHT)
IN_ORDER = {"batch_size": 48, "shuffle": False, "verbose": 0}
START = np.eye(5, 4) / 2


def network(activation=None):
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(4, activation)])
    model.set_weights([START[:4], START[4]])
    return model


def compiled(inner, optimizer="adam", num_classes=None, attach=BACKEND == "jax", **options):
    loss = lk.losses.RobustSmoothing(num_classes, **options)
    model = lk.attach(inner, loss) if attach else inner
    model.compile(optimizer, loss)
    return model


def random_table(size, slots):
    """Returns it packed, and as the reference takes it."""
    generator = np.random.default_rng(1)
    doubt, frequency, spread, prior, flattening = generator.uniform(0.01, 1, (5, size))
    flattening[0] = 1
    classes = np.arange(slots) + slots * generator.integers(size // slots, size=(size, slots))
    pairs = generator.random((size, slots)) * (classes != np.arange(size)[:, None])
    noise = np.outer(spread, frequency)
    noise[classes, np.arange(size)[:, None]] += pairs
    parts = doubt, frequency, spread, np.log(prior), flattening, pairs, classes
    table = NoiseTable(*(ops.convert_to_tensor(x, "float32") for x in parts))
    return table.packed(), (doubt, noise, prior, flattening)


def plain_run(steps, weights=START):
    sums = reference.LabelNoise(4)
    for step in range(steps):
        x, y = (rows[step % 2 * 48 :][:48] for rows in (np.c_[X, np.ones(96)], Y))
        gradient = reference.robust_gradient(y, x @ weights, 0, *sums.beliefs())
        sums.add(y, x @ weights)
        weights = weights - 0.5 * x.T @ gradient / 48
    assert sums.beliefs()[0].min() > 0.1
    return weights, sums


@pytest.mark.parametrize(
    ("kind", "size", "slots", "rows"),
    [("integer", 5, 5, 9), ("soft", 5, 5, 9), ("soft", 12, 4, 9), ("integer", 4100, 8, 140)],
)
def test_value_and_gradient_follow_the_formula(kind, size, slots, rows):
    generator = np.random.default_rng(0)
    logits, labels = generator.normal(0, 3, (rows, size)), generator.integers(1, size, size=rows)
    if kind == "soft":
        labels = np.c_[np.zeros(rows), generator.dirichlet(np.ones(size - 1) / 2, rows)]
    else:
        logits[np.arange(0, rows, 3), labels[::3]] += np.linspace(8, 25, len(labels[::3]))
    logits[::2, 0] = -np.inf
    table, beliefs = random_table(size, slots)
    y = ops.convert_to_tensor(labels, "float32" if kind == "soft" else "int32")
    loss = in_default_mode(lambda z: robust_loss(y, z, table, ops.convert_to_tensor(0.2))[0])
    value, gradient = value_and_gradients(loss, logits.astype("float32"))
    log_p = np.log(np.array([*map(reference.softmax, logits)]) + 1e-300)
    of_label = np.exp((reference.dense(labels, size) * log_p).sum(1))
    assert_allclose(value, (1 - of_label**0.7) / 0.7, atol=1e-5)
    assert_allclose(gradient, reference.robust_gradient(labels, logits, 0.2, *beliefs), atol=1e-5)


def test_candidates_are_their_classes_alone():
    table, (doubt, noise, prior, flattening) = random_table(12, 4)
    ids = np.array([[7, 0, 3, 10, 5]], "int32")
    logits, labels = np.float32(GENERATOR.normal(size=(1, 6, 5))), np.int32([[0, 1, 2, 3, 4, 0]])
    y, columns, alpha = map(ops.convert_to_tensor, (labels, ids, 0.1))
    loss = in_default_mode(lambda z: robust_loss(y, z, table, alpha, candidates=columns)[0])
    assert flattening.argmax() in ids
    own = doubt[ids[0]], noise[np.ix_(ids[0], ids[0])], prior[ids[0]], flattening[ids[0]]
    expected = reference.robust_gradient(labels[0], logits[0], 0.1, *own)
    assert_allclose(numpy(value_and_gradients(loss, logits)[1])[0], expected, atol=1e-5)


@pytest.mark.parametrize("masked", [np.log(1e-7), -1e4, -1e9])
def test_flattening_leaves_out_a_class_that_is_clipped_or_masked(masked):
    logits = np.float32([[-0.2, -2, -3, masked]])
    labels, table = ops.zeros(1, "int32"), LabelNoise(4).table().packed()
    loss = in_default_mode(lambda z: robust_loss(labels, z, table, ops.zeros(()))[0])
    gradient = numpy(value_and_gradients(loss, logits)[1])[0]
    hard = reference.softmax(logits[0]) - [1, 0, 0, 0]
    assert_allclose(gradient - hard, np.array([0, 1, -1, 0]) * 0.05 * np.tanh(0.5), atol=1e-5)


def test_extreme_logits_have_a_finite_gradient_that_sums_to_zero():
    labels = ops.convert_to_tensor(RIGHT, "int32")
    for table in random_table(4, 4)[0], LabelNoise(4).table().packed():
        loss = in_default_mode(lambda z, t=table: robust_loss(labels, z, t, ops.zeros(()))[0])
        gradient = numpy(value_and_gradients(loss, 1e4 * X[::-1])[1])
        assert_allclose(gradient.sum(1), 0, atol=1e-5)
    assert_allclose(gradient[np.arange(96), RIGHT], (X[::-1].argmax(1) == RIGHT) - 1.0, atol=1e-5)


@pytest.mark.parametrize("attach", [True] + [False] * (BACKEND != "jax"))
def test_fit_follows_a_plain_implementation_and_evaluate_learns_nothing(attach):
    inner = network("softmax")
    model = compiled(inner, keras.optimizers.SGD(0.5), attach=attach)
    model.fit(X, Y, epochs=20, validation_data=(X, RIGHT), validation_freq=10, **IN_ORDER)
    weights, sums = plain_run(40)
    assert_allclose(np.vstack(inner.get_weights()), weights, atol=1e-4)
    noise = sums.beliefs()[1] * (1 - np.eye(4))
    assert_allclose(numpy(model.loss.noise(np.arange(4))), noise, atol=1e-4)
    assert [model.loss.nearest_labels(k, 1)[0][0] for k in range(4)] == [1, 2, 3, 0]
    assert model.loss.wrong_share == pytest.approx(np.mean(Y != RIGHT), abs=0.1)


def test_a_fused_head_trains_the_same():
    head = lk.layers.FusedHead(4, lk.losses.RobustSmoothing(), adds_loss=True)
    inputs = [keras.Input((4,)), keras.Input((), dtype="int32")]
    model = keras.Model(inputs, head(*inputs))
    head.kernel.assign(START[:4])
    model.compile(keras.optimizers.SGD(0.5))
    model.fit([X, Y], epochs=10, **IN_ORDER)
    assert_allclose(
        np.vstack([head.kernel.numpy(), head.bias.numpy()]), plain_run(20)[0], atol=1e-4
    )


@tensorflow_only
@pytest.mark.parametrize("way", ["eager", "xla", "tape outside", "attached", "as the parser"])
def test_a_loop_of_ones_own_trains_the_same(way):
    loss, weights = lk.losses.RobustSmoothing(4, from_logits=True), tf.Variable(np.float32(START))
    if way == "attached":
        lk.attach(network(), loss)
    call = tf.function(loss) if way == "tape outside" else loss
    if way == "as the parser":
        ids = Candidates(tf.range(4)[None], 4, "candidates")

        def call(y, z):
            return tf.reduce_mean(loss.step_losses(y[None], z[None], 0.0, ids, 0))

    def step(x, y):
        with tf.GradientTape() as tape:
            value = call(y, x @ weights)
        weights.assign_sub(0.5 * tape.gradient(value, weights))

    step = in_mode({"xla": "xla", "as the parser": "graph"}.get(way, "eager"), step)
    for index in range(10):
        rows = np.c_[X, np.ones(96)].astype("float32"), Y.astype("int32")
        step(*(tf.constant(part[index % 2 * 48 :][:48]) for part in rows))
    assert_allclose(weights.numpy(), plain_run(10)[0], atol=1e-4)


@pytest.mark.skipif(BACKEND != "jax", reason="about JAX itself")
def test_on_jax_it_refuses_to_train_where_it_could_not_learn():
    with pytest.raises(ValueError, match=r"lk\.attach"):
        compiled(network(), attach=False, from_logits=True).fit(X, Y, **IN_ORDER)
    loss = compiled(network(), from_logits=True).loss
    with pytest.raises(ValueError, match="stateless_compute_loss"):
        value_and_gradients(lambda z: loss(Y, z), X)


@untraced()
def test_rows_that_do_not_count_are_not_counted():
    options = {"from_logits": True, "ignore_class": -1, "reduction": "sum"}
    padded, plain = (compiled(network(), "sgd", **options) for _ in range(2))
    weights = np.float32(np.arange(96) % 12 != 0)
    labels = np.where(np.arange(96) < 60, Y, -1)
    kept = (weights > 0) & (labels >= 0)
    for _ in range(3):
        padded.train_on_batch(X, labels, weights)
        plain.train_on_batch(X[kept], Y[kept])
    for ours, expected in zip(padded.loss._state.sums, plain.loss._state.sums, strict=True):
        assert_allclose(ours.numpy(), expected.numpy(), rtol=1e-4)


def test_an_easy_and_clean_class_does_not_hide_the_wrong_labels_of_others():
    loss, predicted = lk.losses.RobustSmoothing(3), np.int32([0] * 60 + [1, 2] * 20)
    given = np.r_[predicted[:60], np.int32([1, 2, 2, 1] * 10)]
    margins = np.float32(np.where(predicted, 3, 20) + np.arange(100) // 4 % 2)
    for _ in range(40):
        verdicts = Verdicts(*map(ops.convert_to_tensor, (given, predicted, margins)))
        loss._state.observe(verdicts, ops.ones(100, "bool"))
    assert loss.wrong_share == pytest.approx(0.2, abs=0.03)


def test_weights_for_another_head_bring_no_noise(tmp_path):
    compiled(network(), num_classes=4, attach=False).save_weights(path := tmp_path / "a.weights.h5")
    other = keras.Sequential([keras.Input((4,)), keras.layers.Dense(6, "softmax")])
    other.compile("sgd", loss := lk.losses.RobustSmoothing())
    with pytest.warns(UserWarning, match="could not be loaded"):
        other.load_weights(path, skip_mismatch=True)
    assert np.isfinite(numpy(loss(Y, other(X))))


def test_among_many_classes_it_still_names_the_mistakes():
    loss, right = lk.losses.RobustSmoothing(5000), np.arange(0, 5000, 50, dtype="int32")
    given = (right * 7 + 1) % 5000
    verdicts = Verdicts(*map(ops.convert_to_tensor, (given, right, np.full(100, 9, "float32"))))
    for _ in range(3):
        loss._state.observe(verdicts, ops.ones(100, "bool"))
    assert loss._state.slots < 200
    assert numpy(loss.noise(right)).argmax(1).tolist() == given.tolist()


@untraced()
def test_a_saved_run_resumes_where_it_was(tmp_path):
    whole = compiled(network("softmax"))
    checkpoint = keras.callbacks.ModelCheckpoint(tmp_path / "{epoch}.keras")
    whole.fit(X, Y, epochs=3, callbacks=[checkpoint], **IN_ORDER)
    resumed = keras.models.load_model(tmp_path / "2.keras")
    resumed.fit(X, Y, epochs=3, initial_epoch=2, **IN_ORDER)
    assert resumed.loss.wrong_share == pytest.approx(whole.loss.wrong_share)
    for ours, theirs in zip(resumed.get_weights(), whole.get_weights(), strict=True):
        assert_allclose(ours, theirs, atol=1e-6)


@untraced()
@pytest.mark.filterwarnings("ignore:Skipping variable loading")
def test_the_counts_are_saved_if_the_inner_model_has_the_loss_too(tmp_path):
    inner, loss = network("softmax"), lk.losses.RobustSmoothing()
    inner.compile("sgd", loss)
    model = lk.attach(inner, loss)
    model.compile("sgd", loss)
    model.fit(X, Y, **IN_ORDER)
    model.save(tmp_path / "m.keras")
    assert keras.models.load_model(tmp_path / "m.keras").loss.wrong_share == loss.wrong_share > 0


@untraced()
def test_an_attached_model_anneals_any_alpha_and_refuses_another_loss():
    model = compiled(network("softmax"), attach=True, alpha=0.2)
    assert model.fit(X, Y, epochs=2, **IN_ORDER).history["alpha"] == [0.2, 0.005]
    with pytest.raises(ValueError, match="given to `attach`"):
        model.compile("sgd", lk.losses.RobustSmoothing(5))


def fit_on_blobs(right, given, **options):
    """Returns each class's recall on new rows, and the history. The network can learn any label."""
    noise = np.random.default_rng(0).normal(size=(len(right), 30))
    x, half = np.float32(3 * np.eye(30)[right] + noise), len(right) // 2
    keras.utils.set_random_seed(0)
    layers = keras.layers.Dense(128, "relu"), keras.layers.Dense(4, "softmax")
    inner = keras.Sequential([keras.Input((30,)), *layers])
    loss = lk.losses.RobustSmoothing(**options)
    model = lk.attach(inner, loss) if BACKEND == "jax" else inner
    model.compile(keras.optimizers.Adam(0.005), loss, jit_compile=BACKEND != "torch")
    validation = {"validation_data": (x[half:], given[half:]), "validation_freq": [1, 25]}
    history = model.fit(x[:half], given[:half], 40, 25, 0, **validation).history
    is_right = numpy(model(x[half:])).argmax(1) == right[half:]
    return np.bincount(right[half:], is_right) / np.bincount(right[half:]), history


def test_it_resists_wrong_labels_keeps_a_rare_class_and_its_value_falls():
    generator = np.random.default_rng(0)
    right = generator.choice(4, 2000, p=[0.33, 0.32, 0.32, 0.03])
    given = np.where((generator.random(2000) < 0.35) & (right < 3), (right + 1) % 3, right)
    (recalls, history), (plain, _) = (fit_on_blobs(right, given, strength=s) for s in (1, 0))
    assert recalls[:3].mean() > plain[:3].mean() + 0.15
    assert recalls[3] > 0.8 * plain[3]
    assert history["val_loss"][1] < history["val_loss"][0]


@tensorflow_only
@pytest.mark.parametrize("wrong", [0, 0.2])
def test_rare_classes_are_neither_lost_nor_predicted_too_often(wrong):
    generator, scores = np.random.default_rng(0), {}
    right = generator.choice(5, 8000, p=[0.4, 0.3, 0.27, 0.02, 0.01])
    x = generator.normal(0, 0.7, (5, 16))[right] + generator.normal(size=(8000, 16))
    given = np.where(generator.random(8000) < wrong, generator.permutation(right), right)
    for strength in 0, 1:
        last = keras.layers.Dense(5, "softmax", kernel_initializer="zeros")
        inner = keras.Sequential([keras.Input((16,)), last])
        model = compiled(inner, keras.optimizers.Adam(0.03), strength=strength)
        model.fit(x[:3000], given[:3000], 250, 20, 0, shuffle=False)
        is_right = numpy(model(x[3000:])).argmax(1) == right[3000:]
        scores[strength] = np.array([is_right.mean(), is_right[right[3000:] > 2].mean()])
    assert (scores[1] > scores[0] - [0.005, 0.04]).all()


@untraced()
def test_one_sigmoid_trains_as_a_softmax_of_two_classes_does():
    def fitted(*last):
        first = keras.layers.Dense(1, kernel_initializer="zeros")
        inner = keras.Sequential([keras.Input((4,)), first, *last])
        compiled(inner, keras.optimizers.SGD(1.0)).fit(X, Y // 2, epochs=5, **IN_ORDER)
        return np.vstack(inner.get_weights())

    both = keras.layers.Lambda(lambda z: ops.concatenate([0 * z, z], -1))
    sigmoid = fitted(keras.layers.Activation("sigmoid"))
    assert_allclose(sigmoid, fitted(both, keras.layers.Softmax()), atol=1e-5)


@pytest.mark.parametrize(
    "policy", ["mixed_float16", pytest.param("float32", marks=pytest.mark.slow)]
)
def test_named_outputs_and_masks(policy):
    keras.config.set_dtype_policy(policy)
    tokens = keras.Input((None,), dtype="int32")
    states = keras.layers.Embedding(5, 4, mask_zero=True)(tokens)
    pooled = keras.layers.GlobalAveragePooling1D()(states)
    outputs = {"tags": keras.layers.Dense(3, "softmax")(states)}
    outputs["spam"] = keras.layers.Dense(1, "sigmoid")(pooled)
    losses = {"tags": lk.losses.RobustSmoothing(3), "spam": lk.losses.RobustSmoothing(2)}
    model = lk.attach(keras.Model(tokens, outputs), losses)
    model.compile("adam", losses)
    x = np.c_[Y + 1, Y % 3 + 1, 0 * Y]
    model.fit(x, {"tags": x % 3, "spam": Y % 2}, **IN_ORDER)
    assert [loss._state.by_class.numpy()[0].sum() for loss in losses.values()] == [96, 48]


@tensorflow_only
@pytest.mark.parametrize("attach", [True, False])
def test_two_replicas_learn_the_noise_too(strategy, attach):
    with strategy.scope():
        inner = network()
        model = compiled(inner, keras.optimizers.SGD(0.5), attach=attach, from_logits=True)
    model.fit(X, Y, epochs=20, **IN_ORDER)
    assert_allclose(np.vstack(inner.get_weights()), plain_run(40)[0], atol=0.15)
    assert [model.loss.nearest_labels(k, 1)[0][0] for k in range(4)] == [1, 2, 3, 0]
