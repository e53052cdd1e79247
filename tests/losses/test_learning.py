"""L learns, alone or attached, and survives saving."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

import loras_keras as lk
from tests import reference
from tests.helpers import (
    classifier,
    run_python,
    table,
    tensorflow_only,
    untraced,
    with_random_embeddings,
)

pytestmark = tensorflow_only  # test_training.py runs everywhere
X, Y = table()
WEIGHTS = np.linspace(0.5, 3, len(Y))
both_ways = pytest.mark.parametrize("attach", [False, True], ids=["alone", "attached"])


def sgd_loss(**kwargs):
    options = {"rank": 3, "dropout": 0, "optimizer": keras.optimizers.SGD(0.5), "from_logits": True}
    return with_random_embeddings(lk.losses.LoRAS(5, 0.2, **options | kwargs))


def expected_step(model, loss):
    logits, before = model(X).numpy().astype(float), loss.label_embeddings.numpy().astype(float)
    gradient = reference.gradient(
        lambda e: WEIGHTS * reference.loras(Y, logits, e, 0.2, 0.1), before
    )
    return before - 0.5 * gradient / len(Y)


def compiled(loss, attach, model=None, optimizer=None, **options):
    model = model or classifier()
    model = lk.attach(model, loss) if attach else model
    model.compile(optimizer or keras.optimizers.SGD(0.5), loss, **options)
    return model


def fit(model, **options):
    return model.fit(X, Y, shuffle=False, verbose=0, **options).history["loss"]


@both_ways
@pytest.mark.parametrize(
    "options",
    [
        {"run_eagerly": True},
        {"jit_compile": False},
        {"jit_compile": True},
        {"steps_per_execution": 3},
    ],
)
def test_a_step_of_fit_follows_the_gradient(attach, options):
    loss = sgd_loss()
    model = compiled(loss, attach, **options)
    expected = expected_step(model, loss)
    fit(model, sample_weight=WEIGHTS)
    assert_allclose(loss.label_embeddings, expected, atol=1e-6)


@both_ways
@pytest.mark.parametrize("made_in_scope", [False, True])
def test_under_mirrored_strategy(strategy, attach, made_in_scope):
    loss = sgd_loss()
    expected = expected_step(classifier(), loss)
    with strategy.scope():
        loss = sgd_loss() if made_in_scope else loss
        model = compiled(loss, attach)
    fit(model, sample_weight=WEIGHTS)
    assert_allclose(loss.label_embeddings, expected, atol=1e-6)


@both_ways
def test_loss_scaling_does_not_reach_the_step(attach):
    keras.config.set_dtype_policy("mixed_float16")
    loss = sgd_loss()
    optimizer = keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(0.5), initial_scale=1024.0)
    model = compiled(loss, attach, optimizer=optimizer)
    expected = expected_step(model, loss)
    fit(model, sample_weight=WEIGHTS)
    assert_allclose(loss.label_embeddings, expected, atol=1e-5)


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function])
def test_a_custom_loop(wrap):
    model, loss = classifier(), sgd_loss()
    expected = expected_step(model, loss)

    @wrap
    def step(x):
        with tf.GradientTape() as tape:
            value = loss(Y, model(x), WEIGHTS)
        return tape.gradient(value, model.trainable_weights)

    step(X * np.nan)  # skipped
    step(X)
    assert_allclose(loss.label_embeddings, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("outer", "jit_compile"), [(lambda f: f, False), (lambda f: f, True), (tf.function, False)]
)
def test_a_tape_outside_the_function_that_holds_the_loss(outer, jit_compile):
    model, loss = classifier(), sgd_loss()
    forward = tf.function(lambda x: loss(Y, model(x), WEIGHTS), jit_compile=jit_compile)

    @outer
    def step(x):
        with tf.GradientTape() as tape:
            value = forward(x)
        return tape.gradient(value, model.trainable_weights)

    for _ in range(2):
        expected = expected_step(model, loss)
        forward(X)  # no tape, and so no step
        step(X)
        assert_allclose(loss.label_embeddings, expected, atol=1e-6)


def test_a_wrapper_that_is_not_compiled_trains_l_in_a_custom_loop():
    loss = sgd_loss()
    model, expected = lk.attach(classifier(), loss), expected_step(classifier(), loss)
    with tf.GradientTape() as tape:
        value = loss(Y, model(X, training=True), WEIGHTS)
    weights = model.trainable_weights
    keras.optimizers.SGD(0.5).apply(tape.gradient(value, weights), weights)
    assert_allclose(loss.label_embeddings, expected, atol=1e-6)


@both_ways
def test_the_defaults_learn_in_fit_and_not_in_evaluate(attach):
    loss = lk.losses.LoRAS(5)
    model = compiled(loss, attach, classifier(activation="softmax"), "adam", metrics=["accuracy"])
    with untraced(unless=not attach):
        fit(model, epochs=3)
        learned = loss.label_embeddings.numpy()
        assert model.evaluate(X, Y, verbose=0) == model.evaluate(X, Y, verbose=0)
    assert np.ptp(learned) > 1e-3
    assert_array_equal(loss.label_embeddings, learned)


@both_ways
def test_a_frozen_loss_keeps_l_and_still_draws_new_masks(attach):
    loss = sgd_loss(trainable=False, dropout=0.5)
    before = loss.label_embeddings.numpy()
    model = compiled(loss, attach)
    start, results = [w.numpy() for w in model.trainable_weights], []
    for _ in range(2):
        for weight, value in zip(model.trainable_weights, start, strict=True):
            weight.assign(value)
        with untraced(unless=not attach):
            fit(model)
        results.append(model.trainable_weights[0].numpy())
    assert_array_equal(loss.label_embeddings, before)
    assert np.any(results[0] != results[1])


@untraced()
def test_the_seed_fixes_the_masks():
    losses = [sgd_loss(dropout=0.5, seed=seed) for seed in (1, 1, 2)]
    for loss in losses:
        fit(compiled(loss, False))
    first, again, other = (loss.label_embeddings.numpy() for loss in losses)
    assert_array_equal(first, again)
    assert np.any(first != other)


@both_ways
@untraced()
def test_several_outputs_keep_their_own_l_through_saving(attach, tmp_path):
    inputs = keras.Input((4,))
    model = keras.Model(inputs, [keras.layers.Dense(5, name=name)(inputs) for name in "zab"])
    losses = {
        "z": sgd_loss(),
        "a": sgd_loss(eta=1),
        "b": lk.losses.UniformSmoothing(from_logits=True),
    }
    if attach:
        model = lk.attach(model, list(losses.values()))
    model.compile("sgd", losses)
    labels = {"z": Y, "a": Y[::-1], "b": Y}
    model.fit(X, labels, verbose=0)
    model.save(tmp_path / "model.keras")
    loaded = keras.models.load_model(tmp_path / "model.keras")
    assert np.any(losses["z"].label_embeddings != losses["a"].label_embeddings)
    for name in "za":
        assert_array_equal(loaded.loss[name].label_embeddings, losses[name].label_embeddings)
    assert loaded.evaluate(X, labels, verbose=0) == model.evaluate(X, labels, verbose=0)


@pytest.mark.slow
def test_training_resumes_exactly_in_a_fresh_process(tmp_path):
    expected = []
    for attach in (False, True):
        loss = lk.losses.LoRAS(5, from_logits=True)
        model = compiled(loss, attach, optimizer="adam", run_eagerly=attach)
        fit(model, epochs=2)
        model.save(tmp_path / f"{attach}.keras")
        fit(model, epochs=2)
        expected.append(loss.label_embeddings.numpy())
    np.savez(tmp_path / "data.npz", x=X, y=Y)
    code = """
        import sys, keras, numpy as np
        import loras_keras
        assert not {"keras_nlp", "keras_hub", "dvc"} & set(sys.modules)
        for attach in (False, True):
            model = keras.models.load_model(f"{attach}.keras")
            model.fit(**np.load("data.npz"), epochs=2, shuffle=False, verbose=0)
            np.save(f"{attach}.npy", model.loss.label_embeddings.numpy())
    """
    run_python(code, cwd=tmp_path)
    assert_array_equal([np.load(tmp_path / f"{a}.npy") for a in (False, True)], expected)


def test_weights_files_load_with_and_without_l(tmp_path):
    path = tmp_path / "plain.weights.h5"
    classifier(seed=3).save_weights(path)
    loss = sgd_loss()
    before = loss.label_embeddings.numpy()
    model = compiled(loss, False)
    model.load_weights(path)
    assert_array_equal(loss.label_embeddings, before)
    assert_array_equal(model(X), classifier(seed=3)(X))

    model.save_weights(path)
    fresh = lk.losses.LoRAS(5, 0.3, rank=3)
    compiled(fresh, False).load_weights(path)
    assert_array_equal(fresh.label_embeddings, before)
    assert fresh.alpha == 0.3


def test_a_new_loss_takes_over_the_l_of_a_model_loaded_without_compiling(tmp_path):
    loss = sgd_loss()
    compiled(loss, True).save(tmp_path / "model.keras")
    model = keras.models.load_model(tmp_path / "model.keras", compile=False)
    with pytest.raises(ValueError, match=r"\(5, 3\).*\(5, 25\)"):
        model.compile("sgd", lk.losses.LoRAS(5))
    fresh = lk.losses.LoRAS(5, rank=3)
    model.compile("sgd", fresh)
    assert_array_equal(fresh.label_embeddings, loss.label_embeddings)
    assert any(weight is fresh.label_embeddings for weight in model.trainable_weights)


def test_attach_names_what_it_cannot_do():
    with pytest.raises(ValueError, match="a loss from `lk"):
        lk.attach(classifier(), "mse")


@pytest.mark.slow
def test_on_jax_l_learns_once_attached(tmp_path):
    expected = expected_step(model := classifier(), loss := sgd_loss())
    np.savez(
        tmp_path / "in.npz", X, Y, WEIGHTS, loss.label_embeddings.numpy(), *model.get_weights()
    )
    code = """
        import keras, numpy as np, pytest
        import loras_keras as lk
        x, y, weights, embeddings, *start = np.load("in.npz").values()
        inner = keras.Sequential([keras.Input((4,)), keras.layers.Dense(5)])
        inner.set_weights(start)
        loss = lk.losses.LoRAS(5, 0.2, rank=3, dropout=0, from_logits=True)
        loss.label_embeddings.assign(embeddings)
        with pytest.raises(ValueError, match="lk.attach"):
            loss(y, inner(x))
        model = lk.attach(inner, loss)
        model.compile(keras.optimizers.SGD(0.5), loss)
        model.fit(x, y, sample_weight=weights, verbose=0)
        np.save("out.npy", loss.label_embeddings.numpy())
        before = model.evaluate(x, y, verbose=0)
        loss.alpha = 0.5
        assert model.evaluate(x, y, verbose=0) != before
        assert np.isnan(model.evaluate(x, y + 1, verbose=0))

        for loss in lk.losses.UniformSmoothing(), lk.losses.LoRAS(5, trainable=False):
            plain = keras.Sequential([inner, keras.layers.Softmax()])
            plain.compile("sgd", loss)
            assert np.isfinite(plain.fit(x, y, verbose=0).history["loss"][0])

        loss = lk.losses.LoRAS(5, from_logits=True)
        model = lk.attach(inner, loss)
        model.compile("adam", loss)
        model.fit(x, y, verbose=0)
        model.save("model.keras")
        twin = keras.models.load_model("model.keras")
        for one in model, twin:
            one.fit(x, y, epochs=2, shuffle=False, verbose=0)
        np.testing.assert_array_equal(twin.loss.label_embeddings, loss.label_embeddings)
    """
    run_python(code, cwd=tmp_path, env={"KERAS_BACKEND": "jax"})
    assert_allclose(np.load(tmp_path / "out.npy"), expected, atol=1e-6)


def test_an_attached_l_is_restored_with_the_weights_and_alpha_is_not(tmp_path):
    source, loss = compiled(sgd_loss(), True), lk.losses.LoRAS(5, 0.4, rank=3, from_logits=True)
    model = compiled(loss, True)
    tf.train.Checkpoint(model).read(tf.train.Checkpoint(source).write(str(tmp_path / "c")))
    assert_array_equal(loss.label_embeddings, source.loss.label_embeddings)
    before = loss(Y, model(X))
    model.set_weights(source.get_weights())
    assert loss(Y, model(X)) == before

    for saved in (classifier(seed=3), source):
        saved.save_weights(tmp_path / "a.weights.h5")
        model.load_weights(tmp_path / "a.weights.h5")
        assert_array_equal(model(X), saved(X))
        assert_array_equal(loss.label_embeddings, source.loss.label_embeddings)


@untraced()
@pytest.mark.parametrize("is_compiled", [False, True])
def test_a_wrapper_that_is_left_aside_changes_nothing(is_compiled):
    model, loss = classifier(), sgd_loss()
    expected = expected_step(model, loss)
    compiled(loss, True, model) if is_compiled else lk.attach(model, loss)
    fit(compiled(loss, False, model), sample_weight=WEIGHTS)
    assert_allclose(loss.label_embeddings, expected, atol=1e-6)


def test_a_clone_cannot_take_the_loss_of_its_original():
    model = compiled(loss := sgd_loss(), True)
    with pytest.raises(ValueError, match="attached to another model"):
        keras.models.clone_model(model).compile("sgd", loss)


@untraced()
def test_the_wrapper_logs_the_inner_models_own_metrics():
    class Counting(keras.Model):
        def __init__(self):
            super().__init__()
            self.dense, self.calls = keras.layers.Dense(5), keras.metrics.Sum(name="calls")

        def call(self, x):
            self.calls.update_state(1)
            return self.dense(x)

    model = compiled(sgd_loss(), True, Counting())
    assert model.fit(X, Y, epochs=2, verbose=0).history["calls"][-1] == 1


def test_a_loop_under_the_tape_names_attach():
    model, loss = classifier(), sgd_loss()

    @tf.function(autograph=False)
    def step():
        with tf.GradientTape() as tape:
            _, total = tf.while_loop(
                lambda i, _: i < 2, lambda i, v: (i + 1, v + loss(Y, model(X))), (0, 0.0)
            )
        return tape.gradient(total, model.trainable_weights)

    with pytest.raises(ValueError, match="cannot learn alone inside a TensorFlow loop"):
        step()
