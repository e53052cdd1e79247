import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

import loras_keras as lk
from loras_keras.losses.teacher import TrustState
from loras_keras.ops.robust import robust_loss
from tests import reference
from tests.helpers import (
    classifier,
    in_default_mode,
    numpy,
    table,
    tensorflow_only,
    untraced,
    value_and_gradients,
)

X, Y = table()
IN_ORDER = {"batch_size": 8, "shuffle": False, "verbose": 0}
pytestmark = pytest.mark.filterwarnings("error:.*has no teacher")


def attached(inner, optimizer="adam", num_classes=None, **options):
    loss = lk.losses.RobustSmoothing(num_classes, **options)
    model = lk.attach(inner, loss)
    model.compile(optimizer, loss)
    return model


def assert_same_weights(first, second, atol=1e-5):
    for ours, theirs in zip(first.get_weights(), second.get_weights(), strict=True):
        assert_allclose(ours, theirs, atol=atol)


@pytest.mark.parametrize(("kind", "suspicion"), [("integer", 0.3), ("soft", 1.0)])
def test_trust_shapes_the_gradient_and_not_the_value(kind, suspicion):
    labels, logits, _ = reference.problem(0, kind)
    trust = np.linspace(0, 2, len(labels), dtype="float32")
    y = keras.ops.convert_to_tensor(labels, "float32" if kind == "soft" else "int32")
    weights = keras.ops.convert_to_tensor(trust)
    loss = in_default_mode(lambda z: robust_loss(y, z, 0.2, weights, suspicion))
    value, gradient = value_and_gradients(loss, logits.astype("float32"))
    assert_allclose(value, reference.uniform(labels, logits, 0.2), atol=1e-5)
    expected = reference.robust_gradient(labels, logits, 0.2, trust, suspicion)
    assert_allclose(gradient, expected, atol=1e-5)


def test_fit_follows_a_plain_implementation():
    """Covers the teacher's average, the running sums and the step."""
    model = attached(classifier(), keras.optimizers.SGD(0.5), from_logits=True, anneal=False)
    weights = np.vstack(model.model.get_weights()).astype(float)
    model.fit(X, Y, epochs=6, **IN_ORDER)
    average, seen = weights, []
    for step in range(12):
        x, y = (rows[step % 2 * 8 :][:8] for rows in (np.c_[X, np.ones(16)], Y))
        average = average + 6 / (step + 6) * (weights - average)
        seen.append((y, x @ average))
        *_, judgement = reference.trusts(seen, 1)
        gradient = reference.robust_gradient(y, x @ weights, 0.2, *judgement)
        weights = weights - 0.5 * x.T @ gradient / 8
    assert_allclose(np.vstack(model.model.get_weights()), weights, atol=1e-4)
    expected = reference.uniform(Y, np.c_[X, np.ones(16)] @ weights, 0.2).mean()
    assert model.evaluate(X, Y, verbose=0) == pytest.approx(expected, abs=1e-4)
    assert model.teacher.steps.numpy() == 12


@tensorflow_only
def test_rows_that_do_not_count_leave_the_sums_alone():
    labels, logits, _ = reference.problem(1, rows=12)
    counted, padded, plain = np.arange(12) < 8, TrustState(5), TrustState(5)
    labels, logits = labels.astype("int32"), np.where(counted[:, None], logits, np.nan).astype("f4")
    for _ in range(3):
        found = padded.judge(*map(tf.constant, (labels, logits, counted)), 1)
        expected = plain.judge(tf.constant(labels[:8]), tf.constant(logits[:8]), None, 1)
        assert_allclose(found[0][:8], expected[0], rtol=1e-5)
    assert_same_weights(padded, plain)


@untraced()
def test_a_saved_run_resumes_where_it_was(tmp_path):
    whole = attached(classifier(activation="softmax"))
    checkpoint = keras.callbacks.ModelCheckpoint(tmp_path / "{epoch}.keras")
    history = whole.fit(X, Y, epochs=3, callbacks=[checkpoint], **IN_ORDER).history
    assert history["alpha"][::2] == [0.2, 0.005]
    assert whole.loss.alpha == 0.2
    resumed = keras.models.load_model(tmp_path / "2.keras")
    resumed.fit(X, Y, epochs=3, initial_epoch=2, **IN_ORDER)
    assert_same_weights(resumed, whole)


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["float32", "mixed_bfloat16", "mixed_float16"])
def test_the_teacher_leaves_statistics_seeds_and_penalties_alone(policy):
    keras.config.set_dtype_policy(policy)

    def network():
        keras.utils.set_random_seed(0)
        activity = "l2" if policy == "float32" else None  # Keras cannot add one in half precision
        hidden = keras.layers.Dense(6, activity_regularizer=activity, kernel_regularizer="l1")
        middle = keras.layers.BatchNormalization(), keras.layers.Dropout(0.3, seed=1)
        last = keras.layers.Dense(5, "softmax")
        return keras.Sequential([keras.Input((4,)), hidden, *middle, last])

    robust, uniform = attached(network(), "sgd", strength=0, anneal=False), network()
    uniform.compile("sgd", lk.losses.UniformSmoothing(0.2))
    losses = [one.fit(X, Y, epochs=2, **IN_ORDER).history["loss"] for one in (robust, uniform)]
    assert_allclose(*losses, rtol=1e-5 if policy == "float32" else 1e-2)
    assert_same_weights(robust.model, uniform, 1e-5 if policy == "float32" else 1e-2)


@pytest.mark.slow
@untraced()
def test_one_sigmoid_trains_as_a_softmax_of_two_classes_does():
    def fitted(*last):
        inner = keras.Sequential([keras.Input((4,)), classifier(1), *last])
        model = attached(inner, keras.optimizers.SGD(1.0))
        model.fit(X, Y % 2, epochs=2, **IN_ORDER)
        return inner

    both = keras.layers.Lambda(lambda z: keras.ops.concatenate([0 * z, z], -1))
    sigmoid = fitted(keras.layers.Activation("sigmoid"))
    assert_same_weights(sigmoid, fitted(both, keras.layers.Softmax()))


@pytest.mark.slow
def test_named_outputs_masks_and_a_model_that_is_built_late(tmp_path):
    tokens = keras.Input((None,), dtype="int32")
    states = keras.layers.Embedding(5, 4, mask_zero=True)(tokens)
    pooled = keras.layers.GlobalAveragePooling1D()(states)
    outputs = {"tags": keras.layers.Dense(3, "softmax")(states)}
    outputs["spam"] = keras.layers.Dense(1, "sigmoid")(pooled)
    losses = {"tags": lk.losses.RobustSmoothing(3), "spam": lk.losses.RobustSmoothing(2)}
    model = lk.attach(keras.Model(tokens, outputs), losses)
    model.compile("adam", losses)
    x = np.c_[Y % 4 + 1, Y % 3 + 1, 0 * Y]
    model.fit(x, {"tags": x % 3, "spam": Y % 2}, **IN_ORDER)
    assert sorted(state.confidence.numpy()[0] for state in model.loss_states) == [8, 16]

    late = attached(keras.Sequential([keras.layers.Dense(5, "softmax")]), num_classes=5)
    late.fit(X, Y, **IN_ORDER)
    late.save(tmp_path / "late.keras")
    assert late.teacher.steps.numpy() == 2
    assert_same_weights(keras.models.load_model(tmp_path / "late.keras"), late)


@pytest.mark.slow
@tensorflow_only
def test_two_replicas_train_as_one_does(strategy):
    alone = attached(classifier(), keras.optimizers.SGD(0.5), from_logits=True)
    with strategy.scope():
        shared = attached(classifier(), keras.optimizers.SGD(0.5), from_logits=True)
    for model in alone, shared:
        model.fit(X, Y, epochs=6, **IN_ORDER)
    assert_same_weights(shared.model, alone.model)
    assert_same_weights(shared.teacher, alone.teacher)


@pytest.mark.slow
def test_it_resists_wrong_labels_in_a_shuffled_data_set():
    generator = np.random.default_rng(0)
    right = np.arange(1000) % 4
    x = (2.5 * np.eye(30)[right] + generator.normal(size=(1000, 30))).astype("float32")
    y = np.where(generator.random(1000) < 0.4, generator.integers(4, size=1000), right)
    data = tf.data.Dataset.from_tensor_slices((x[:500], y[:500])).shuffle(500, seed=0).batch(32)

    def accuracy(strength):
        keras.utils.set_random_seed(0)
        layers = keras.layers.Dense(128, "relu"), keras.layers.Dense(4, "softmax")
        inner = keras.Sequential([keras.Input((30,)), *layers])
        model = attached(inner, keras.optimizers.Adam(0.003), strength=strength)
        model.fit(data, epochs=40, shuffle=False, verbose=0)
        return np.mean(numpy(model(x[500:])).argmax(1) == right[500:])

    assert accuracy(1) > accuracy(0) + 0.05


def test_without_attach_it_warns_and_another_loss_is_refused():
    labels, logits, _ = reference.problem(0)
    loss = in_default_mode(lk.losses.RobustSmoothing(5, from_logits=True))
    with pytest.warns(UserWarning, match=r"lk\.attach"):
        value = loss(labels, logits)
    assert float(value) == pytest.approx(reference.uniform(labels, logits, 0.2).mean(), rel=1e-5)
    with pytest.raises(ValueError, match="given to `attach`"):
        lk.attach(classifier(), lk.losses.UniformSmoothing()).compile(
            "sgd", lk.losses.RobustSmoothing(5)
        )
