"""Vector, isotonic and automatic calibration, and each kind of output."""

import zipfile

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator

import loras_keras as lk
from loras_keras.calibration import calibrate, conformal
from tests import reference
from tests.helpers import numpy, predictions, tensorflow_only, untraced

LABELS, PROBABILITIES = predictions()
LOGITS = np.log(PROBABILITIES).astype("float32")
GENERATOR = np.random.default_rng(0)
ODDS = 2 * GENERATOR.normal(size=(500, 3)).astype("float32")
TAGS = (GENERATOR.random((500, 3)) < expit(ODDS / 2 + [-1.5, 0, 1])).astype(int)
METHODS = "temperature", "vector", "isotonic"
AT_ONCE = {"batch_size": 1000}


@pytest.fixture(autouse=True)
def _untraced():
    with untraced():
        yield


def passing(size, activation="linear"):
    return keras.Sequential([keras.Input((size,)), keras.layers.Activation(activation)])


def calibrated(model, *data, **options):
    return numpy(calibrate(model, data, **AT_ONCE, **options)(data[0]))


class Scores(ClassifierMixin, BaseEstimator):
    def fit(self, x, y):
        self.classes_ = np.unique(y)
        return self

    def predict_proba(self, x):
        return softmax(x, axis=1) if x.shape[1] > 1 else expit(np.c_[-x, x])

    def predict(self, x):
        return self.predict_proba(x).argmax(1)


class Margins(Scores):
    def decision_function(self, x):
        return x.squeeze()


def scikit(method, x, y, weights=None):
    x, kind = x.astype(float), Scores if method == "isotonic" else Margins
    fitted = CalibratedClassifierCV(FrozenEstimator(kind().fit(x, y)), method=method)
    return fitted.fit(x, y, sample_weight=weights).predict_proba(x)


@pytest.mark.filterwarnings("ignore:Since FrozenEstimator")
@pytest.mark.parametrize("activation", ["sigmoid", "linear"])
@pytest.mark.parametrize("method", METHODS)
def test_one_sigmoid_agrees_with_scikit_learn(method, activation):
    data = ODDS[:, :1], TAGS[:, 0], np.tile([0.5, 1.5], 250)
    options = {"method": method, "from_logits": activation == "linear"}
    expected = scikit({"vector": "sigmoid"}.get(method, method), *data)[:, 1:]
    assert_allclose(calibrated(passing(1, activation), *data, **options), expected, atol=1e-3)


@pytest.mark.parametrize("method", ["temperature", "isotonic"])
def test_a_softmax_agrees_with_scikit_learn(method):
    found = calibrated(passing(5, "softmax"), LOGITS, LABELS, method=method)
    assert_allclose(found, scikit(method, LOGITS, LABELS), atol=2e-3)


@pytest.mark.parametrize(("method", "theirs"), [("vector", "sigmoid"), ("isotonic", "isotonic")])
def test_each_of_several_sigmoids_is_calibrated_apart(method, theirs):
    expected = [scikit(theirs, ODDS[:, [k]], TAGS[:, k])[:, 1] for k in range(3)]
    assert_allclose(
        calibrated(passing(3, "sigmoid"), ODDS, TAGS, method=method).T, expected, 0, 1e-3
    )


def test_vector_scaling_minimises_its_objective():
    x = LOGITS + np.float32([2, 0, 0, 0, -1])
    model = calibrate(passing(5), (x, LABELS), True, method="vector", **AT_ONCE)
    scale, bias = model.get_layer("vector_scaling").get_weights()
    inverse, log_p = 1 / lk.calibration.fit_temperature(x, LABELS), np.log(softmax(x, axis=1))

    def objective(w):
        logits = log_p * inverse * np.exp(w[:5]) + w[5:]
        return reference.uniform(LABELS, logits, 0).sum() + w @ w / 2

    found = np.r_[np.log(scale / inverse), bias].astype(float)
    assert_allclose(reference.gradient(objective, found), 0, atol=0.05)
    assert_allclose(numpy(model(x)), softmax(log_p * scale + bias, axis=1), atol=1e-5)


@pytest.mark.parametrize(
    ("distort", "expected"),
    [
        (lambda z: 3 * z, "temperature_scaling"),
        (lambda z: z + 2, "temperature_scaling"),
        (lambda z: np.where(z > -1, z + 12, z) / 2, "isotonic_calibration"),
    ],
)
def test_auto_takes_the_simplest_method_that_fits(distort, expected):
    generator = np.random.default_rng(0)
    z = 2 * generator.normal(size=(2000, 1))
    data = distort(z), generator.random(2000) < expit(z[:, 0])
    assert calibrate(passing(1, "sigmoid"), data, method="auto", **AT_ONCE).get_layer(expected)


@pytest.mark.parametrize("method", METHODS)
def test_a_soft_label_is_its_classes_as_weighted_rows(method):
    model, other = passing(5, "softmax"), np.roll(LABELS, 1)
    soft = 0.75 * np.eye(5)[LABELS] + 0.25 * np.eye(5)[other]
    rows = np.r_[LOGITS, LOGITS], np.r_[LABELS, other], np.repeat([3, 1], 500)
    expected = calibrated(model, *rows, method=method, noise=False)[:500]
    found = calibrated(model, rows[0], np.r_[soft, soft], method=method)[:500]
    assert_allclose(found, expected, atol=2e-3)


def test_the_compiled_loss_says_how_to_read_the_output():
    expected = calibrated(passing(5), LOGITS[9:], LABELS[9:], from_logits=True)
    for make in lk.losses.UniformSmoothing, keras.losses.SparseCategoricalCrossentropy:
        model = passing(5)
        model.compile("sgd", make(from_logits=True, ignore_class=-1))
        found = calibrated(model, LOGITS, np.r_[[-1] * 9, LABELS[9:]])
        assert_allclose(found[9:], expected, atol=1e-5)
    model = passing(3)
    model.compile("sgd", keras.losses.BinaryCrossentropy(from_logits=True))
    assert_allclose(calibrated(model, ODDS, TAGS), calibrated(passing(3, "sigmoid"), ODDS, TAGS))


def two_outputs(as_dict):
    inputs = keras.Input((10,))
    names = {"topic": inputs[:, :5], "mood": inputs[:, 5:]}
    outputs = {name: keras.layers.Softmax(name=name)(part) for name, part in names.items()}
    return keras.Model(inputs, outputs if as_dict else list(outputs.values()))


@pytest.mark.parametrize("as_dict", [False, True])
def test_several_outputs_keep_their_names(as_dict, tmp_path):
    x, y = np.c_[LOGITS, 3 * LOGITS[::-1]], {"topic": LABELS, "mood": LABELS[::-1]}
    calibrate(two_outputs(as_dict), (x, y), **AT_ONCE).save(tmp_path / "model.keras")
    model = keras.models.load_model(tmp_path / "model.keras")
    found, sets = model(x), conformal(model, (x, y), **AT_ONCE)(x)
    expected = calibrated(passing(5, "softmax"), LOGITS, LABELS)
    topic, mood = ("topic", "mood") if as_dict else (0, 1)
    assert_allclose([numpy(found[topic]), numpy(found[mood])[::-1]], [expected] * 2, atol=1e-4)
    assert numpy(sets[topic])[range(500), LABELS].mean() == pytest.approx(0.902)


def test_an_output_without_labels_stays_as_it_is():
    x = np.c_[LOGITS, LOGITS]
    topic, mood = calibrate(two_outputs(False), (x, {"mood": LABELS}), **AT_ONCE)(x)
    assert_allclose(numpy(topic), PROBABILITIES, atol=1e-5)
    assert numpy(mood).max(1).mean() < PROBABILITIES.max(1).mean() - 0.1


@pytest.mark.parametrize("method", METHODS)
def test_a_vector_of_sigmoids_and_a_table(method):
    squeezed = keras.Sequential([keras.Input((1,)), keras.layers.Reshape(()), passing(1).layers[0]])
    data = pd.DataFrame(ODDS[:, :1]), pd.Series(TAGS[:, 0] == 1)
    found = calibrate(squeezed, data, True, method=method, **AT_ONCE)(ODDS[:, :1])
    expected = calibrated(passing(1, "sigmoid"), ODDS[:, :1], TAGS[:, 0], method=method)
    assert_allclose(numpy(found), expected[:, 0], atol=1e-4)


@pytest.mark.parametrize("method", METHODS)
def test_a_masked_class_keeps_the_probability_0(method):
    x = np.where(np.eye(5)[(LABELS + 1) % 5], -1e9, LOGITS).astype("float32")
    found = calibrated(passing(5), x, LABELS, from_logits=True, method=method)
    assert_allclose(found.sum(1), 1, atol=1e-5)
    assert not found[x < -1e8].any()


@keras.saving.register_keras_serializable(package="tests")
class Scaled(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.dense = keras.layers.Dense(5, "softmax", kernel_initializer="identity")

    def call(self, x):
        return self.dense(x)


def functional():
    inputs = keras.Input((5,))
    return keras.Model(inputs, Scaled().dense(inputs))


@pytest.mark.parametrize(
    ("make", "method"),
    [
        (lambda: keras.Sequential([keras.Input((5,)), Scaled().dense]), "temperature"),
        (functional, "isotonic"),
        (Scaled, "vector"),
    ],
)
def test_a_saved_model_holds_only_what_inference_needs(make, method, tmp_path):
    def own_metric(y_true, y_pred):
        return y_pred[:, 0]

    inner = make()
    inner.compile("adam", "sparse_categorical_crossentropy", metrics=[own_metric])
    inner.train_on_batch(LOGITS, LABELS)
    model = calibrate(inner, (LOGITS, LABELS), method=method, **AT_ONCE)
    sets = conformal(model, (LOGITS, LABELS), **AT_ONCE)
    for each in model, sets:
        each.save(path := tmp_path / "model.keras")
        assert_allclose(numpy(keras.models.load_model(path)(LOGITS)), numpy(each(LOGITS)))
        with zipfile.ZipFile(path) as file:
            assert b"optimizer" not in file.read("config.json") + file.read("model.weights.h5")
    assert inner.compiled


@pytest.mark.slow
@tensorflow_only
@pytest.mark.parametrize("method", METHODS)
def test_exports_serve_what_the_models_predict(method, tmp_path):
    x = np.c_[LOGITS, LOGITS]
    cases = [
        (passing(1, "sigmoid"), ODDS[:, :1], TAGS[:, 0]),
        (passing(3, "sigmoid"), ODDS, TAGS),
        (Scaled(), LOGITS, LABELS),
        (two_outputs(True), x, {"topic": LABELS, "mood": LABELS}),
    ]
    for index, (inner, *data) in enumerate(cases):
        model = calibrate(inner, data, method=method, **AT_ONCE)
        for name, each in {"p": model, "sets": conformal(model, data, 0.8, True)}.items():
            each.export(path := str(tmp_path / f"{name}{index}"), verbose=False)
            loaded = tf.saved_model.load(path)
            pair = loaded.serve(data[0][:77]), each(data[0][:77])
            assert_allclose(*map(keras.tree.flatten, pair), atol=1e-5)


@tensorflow_only
def test_texts_may_be_a_list():
    words = keras.layers.TextVectorization(vocabulary=["yes", "no"], output_mode="multi_hot")
    score = keras.layers.Dense(1, "sigmoid", False, keras.initializers.Constant([[0], [1], [-1]]))
    model = keras.Sequential([keras.Input((), dtype="string"), words, score])
    found = calibrate(model, (["yes"] * 4 + ["no"] * 4, [1, 1, 1, 0, 0, 0, 0, 1]))
    assert_allclose(found(tf.constant(["yes", "no"])), [[0.75], [0.25]], atol=1e-4)


def test_mistakes_are_named():
    data = LOGITS, LABELS
    with pytest.raises(
        ValueError, match="one of temperature, bias_corrected, vector, isotonic or auto"
    ):
        calibrate(passing(5), data, method="beta")
    with pytest.raises(ValueError, match="name a method with `method=`"):
        calibrate(passing(5), data, "vector")
    with pytest.raises(ValueError, match="each of the model's 2 outputs"):
        calibrate(two_outputs(False), (np.c_[LOGITS, LOGITS], LABELS))
    with pytest.raises(ValueError, match="pass `from_logits=True`"):
        calibrate(passing(5), data, from_logits=False)
    with pytest.raises(ValueError, match=r"output 1\. If it is no classifier"):
        calibrate(two_outputs(False), (np.c_[LOGITS, LOGITS], [LABELS, LOGITS]))
    with pytest.raises(ValueError, match="under the keys"):
        calibrate(two_outputs(False), (np.c_[LOGITS, LOGITS], {"a": LABELS}))


def test_the_measures_read_one_sigmoid_as_two_classes():
    p, y = expit(ODDS[:, :1]), TAGS[:, 0]
    for name in "brier_score", "negative_log_likelihood", "classwise_calibration_error":
        measure = getattr(lk.calibration, name)
        assert measure(p, y) == measure(p[:, 0], y) == pytest.approx(measure(np.c_[1 - p, p], y))
    expected = reference.ece(p[:, 0], y, np.ones(500))
    assert lk.calibration.expected_calibration_error(p, y) == pytest.approx(expected)


@pytest.mark.parametrize("outputs", [1, 3])
def test_the_metrics_read_each_sigmoid_as_two_classes(outputs):
    z, y, options = ODDS[:, :outputs], TAGS[:, :outputs], {"multi_label": outputs > 1}
    ece = reference.ece(expit(abs(z)).ravel(), ((z > 0) == y).ravel(), np.ones(z.size))
    found = lk.metrics.ExpectedCalibrationError(**options)(y.squeeze(), expit(z))
    assert float(found) == pytest.approx(ece, abs=1e-5)
    found = lk.metrics.NegativeLogLikelihood(True, **options)(y, z)
    assert float(found) == pytest.approx(reference.binary(y, z, 0).mean(), rel=1e-5)
