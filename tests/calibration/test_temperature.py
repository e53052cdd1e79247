import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar

import loras_keras as lk
from loras_keras.calibration import calibrate, fit_temperature
from tests import reference
from tests.helpers import BACKEND, each_policy, predictions, run_python, tensorflow_only, untraced

LABELS, PROBABILITIES = predictions()
LOGITS = np.log(PROBABILITIES)
BEST = minimize_scalar(lambda t: reference.uniform(LABELS, LOGITS / t, 0).mean(), bounds=(1, 4)).x
EXPECTED = np.array([reference.softmax(row / BEST) for row in LOGITS])


def temperature_of(model):
    return model.get_layer("temperature_scaling").temperature


@keras.saving.register_keras_serializable(package="tests")
class Subclassed(keras.Model):
    def call(self, x):
        return keras.activations.softmax(x)


def with_named_inputs():
    inputs = {name: keras.Input((5,), name=name) for name in ("b", "a")}
    return keras.Model(inputs, keras.layers.Softmax()(inputs["a"] + inputs["b"]))


MODELS = {
    "logits": (lambda: keras.Sequential([keras.Input((5,)), keras.layers.Identity()]), LOGITS),
    "softmax": (lambda: keras.Sequential([keras.layers.Softmax()]), LOGITS),
    "named inputs": (with_named_inputs, {"a": LOGITS, "b": 0 * LOGITS}),
    "subclassed": (Subclassed, LOGITS),
}


@pytest.mark.parametrize("scale", [0.01, 0.4, 1, 100])
def test_finds_the_minimum_at_any_scale(scale):
    assert fit_temperature(scale * LOGITS, LABELS) == pytest.approx(scale * BEST, rel=1e-4)


def test_absent_classes_and_ignored_rows():
    logits = np.pad(LOGITS, [(0, 1), (0, 1)], constant_values=-np.inf)
    found = fit_temperature(logits, np.r_[LABELS, 255], ignore_class=255)
    assert found == pytest.approx(BEST, rel=1e-4)


def test_without_a_mistake_it_warns_and_stays_finite():
    with pytest.warns(UserWarning, match="no mistake on these 8 rows"):
        found = fit_temperature([[3.0, 0]] * 8, [0] * 8)
    assert reference.softmax(np.array([3.0, 0]) / found)[0] == pytest.approx(0.9, rel=1e-4)
    with pytest.warns(UserWarning, match="stopped at its limit"):
        assert fit_temperature([[3.0, 0]] * 8, [1] * 8) == 1000


@pytest.mark.parametrize(
    ("logits", "message"),
    [
        ([], "empty"),
        ([[np.nan, 0]], "NaN"),
        ([[0.3, 0.7]], "probabilities"),
        ([[-np.inf, 0]], "−inf"),
    ],
)
def test_mistakes_are_named(logits, message):
    with pytest.raises(ValueError, match=message):
        fit_temperature(logits, [0] * len(logits))


@pytest.mark.parametrize("kind", MODELS)
def test_a_calibrated_model_predicts_and_reloads(kind, tmp_path):
    make, x = MODELS[kind]
    model = calibrate(make(), (x, LABELS), from_logits=kind == "logits", batch_size=250)
    assert_allclose(model.predict(x, 500, verbose=0), EXPECTED, atol=1e-4)
    model.save(tmp_path / "model.keras")
    twin = keras.models.load_model(tmp_path / "model.keras")
    assert_allclose(twin.predict(x, 500, verbose=0), EXPECTED, atol=1e-4)


@tensorflow_only
@pytest.mark.slow
def test_exports_load_without_this_package(tmp_path):
    for index, (kind, (make, x)) in enumerate(MODELS.items()):
        model = calibrate(make(), (x, LABELS), from_logits=kind == "logits", batch_size=250)
        model.export(tmp_path / str(index), verbose=False)
    np.save(tmp_path / "x.npy", LOGITS.astype("float32"))
    code = """
        import sys, numpy as np, tensorflow as tf
        x = np.load("x.npy")
        inputs = x, x, {"a": x, "b": 0 * x}, x
        np.save("p.npy", [tf.saved_model.load(str(i)).serve(one) for i, one in enumerate(inputs)])
        assert "loras_keras" not in sys.modules
    """
    run_python(code, cwd=tmp_path)
    assert_allclose(np.load(tmp_path / "p.npy"), [EXPECTED] * 4, atol=1e-4)


@each_policy
def test_a_saturated_softmax_keeps_its_logits(policy):
    keras.config.set_dtype_policy(policy)
    model = keras.Sequential([keras.Input((5,)), keras.layers.Activation("softmax")])
    if BACKEND == "jax":  # where Keras cannot keep them
        with pytest.warns(UserWarning, match="the probability 0"):
            calibrate(model, (64 * LOGITS, LABELS), batch_size=500)
        return
    calibrated = calibrate(model, (64 * LOGITS, LABELS), batch_size=500)
    assert temperature_of(calibrated) == pytest.approx(64 * BEST, rel=0.01)
    assert_allclose(calibrated.predict(64 * LOGITS, 500, verbose=0), EXPECTED, atol=0.02)


def test_masks_weights_and_ignored_labels_in_a_data_set():
    table = keras.initializers.Constant(np.r_[[[9, 0, 0, 0, 0]], LOGITS])
    inner = keras.Sequential([keras.layers.Embedding(501, 5, table, mask_zero=True)])
    tokens = np.c_[np.arange(1, 501).reshape(50, 10), np.tile([0, 1, 2], (50, 1))]
    labels = np.c_[LABELS.reshape(50, 10), np.tile([3, -1, 4], (50, 1))]
    data = tf.data.Dataset.from_tensor_slices(
        (tokens, labels, np.tile(np.arange(13) < 12, (50, 1)))
    )
    model = lk.attach(inner, lk.losses.ConfusionSmoothing(5))
    calibrated = calibrate(model, data.batch(25), from_logits=True, ignore_class=-1)
    assert temperature_of(calibrated) == pytest.approx(BEST, rel=1e-4)
    assert calibrated.weights == inner.weights


def test_channels_first():
    x = np.moveaxis(LOGITS.reshape(10, 50, 5), -1, 1)
    model = keras.Sequential([keras.Input((5, 50)), keras.layers.Softmax(axis=1)])
    found = calibrate(model, (x, LABELS.reshape(10, 1, 50)), axis=1).predict(x, verbose=0)
    assert_allclose(np.moveaxis(found, 1, -1).reshape(-1, 5), EXPECTED, atol=1e-4)


@pytest.mark.parametrize(
    ("kind", "data", "options", "message"),
    [
        ("logits", (LOGITS, LABELS), {"from_logits": False}, "not logits"),
        ("softmax", (LOGITS, LABELS), {"from_logits": True}, "Received: probabilities"),
        ("softmax", (LOGITS[:0], LABELS[:0]), {}, "empty"),
        ("softmax", (LOGITS * np.nan, LABELS), {}, "NaN"),
        ("softmax", (LOGITS, LABELS[1:]), {}, r"shapes \(500, 5\) and \(499,\)"),
        ("softmax", LOGITS, {}, r"a tuple `\(x, y\)`"),
        ("softmax", (LOGITS, LABELS, LABELS - 1), {}, "weights of 0 or more"),
    ],
)
@untraced()
def test_calibrate_names_mistakes(kind, data, options, message):
    with pytest.raises(ValueError, match=message):
        calibrate(MODELS[kind][0](), data, batch_size=500, **options)


def test_a_sequential_model_still_takes_any_length():
    layers = [keras.layers.Embedding(9, 4), keras.layers.GlobalAveragePooling1D()]
    model, x = keras.Sequential(layers), np.arange(48).reshape(8, 6) % 9
    model(x)
    calibrated = lk.calibration.calibrate(model, (x[:, :4], np.arange(8) % 4), from_logits=True)
    assert calibrated.predict(x[:, :4], verbose=0).sum(1) == pytest.approx(np.ones(8))
