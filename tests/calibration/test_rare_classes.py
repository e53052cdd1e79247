"""The defaults remove a bias that the rows show, and spare a class that they say little of."""

import tracemalloc
import warnings

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

import loras_keras as lk
from loras_keras.calibration import calibrate, conformal, scaling
from loras_keras.calibration.calibrators import CALIBRATORS
from loras_keras.classifier.predictions import Predictions
from tests.helpers import numpy, predictions, tensorflow_only, untraced

LABELS, PROBABILITIES = predictions(2000)
LOGITS = np.log(PROBABILITIES).astype("float32")
GENERATOR = np.random.default_rng(0)
ODDS = GENERATOR.normal(-3.6, 1.5, (2000, 3)).astype("float32")
TAGS = (GENERATOR.random(ODDS.shape) < expit(ODDS)).astype(int)  # 6% are 1


@pytest.fixture(autouse=True)
def _untraced():
    with untraced():
        yield


def wrapped(wrap, x, y, **options):
    model = keras.Sequential([keras.Input(x.shape[1:]), keras.layers.Identity()])
    return wrap(model, (x, y), **{"from_logits": True, "batch_size": 2000, **options})


@pytest.mark.parametrize("outputs", ["sigmoid", "sigmoids", "softmax"])
def test_the_default_undoes_class_weights_and_temperature_does_not(outputs, tmp_path):
    x, y = ODDS + np.float32([2.7, 1.5, 0]), TAGS
    if outputs != "sigmoids":
        x, y = x[:, :1] if outputs == "sigmoid" else np.c_[0 * x[:, 0], x[:, 0]], y[:, 0]
    size = 3 if outputs == "sigmoids" else 1
    wrapped(calibrate, x, y).save(tmp_path / "model.keras")
    model = keras.saving.load_model(tmp_path / "model.keras")
    assert_allclose(numpy(model(x))[:, -size:].mean(0), TAGS[:, :size].mean(0), atol=0.004)
    assert model.get_layer("temperature_scaling").temperature == pytest.approx(1, abs=0.2)
    assert numpy(wrapped(calibrate, x, y, method="temperature")(x))[:, -size].mean() > 0.15


def test_the_default_finds_the_bias_of_each_class():
    bias = np.float32([3, 0, 0, -2, -1])
    layer = wrapped(calibrate, LOGITS + bias, LABELS).get_layer("temperature_scaling")
    assert_allclose(layer.bias - layer.bias.mean(), -bias / 2, atol=0.2)
    assert layer.temperature == pytest.approx(2, abs=0.15)


@pytest.mark.parametrize("rows", [30, 200, 2000])
def test_without_a_bias_the_default_is_the_temperature(rows):
    x, y = LOGITS[:rows], LABELS[:rows]
    layer = wrapped(calibrate, x, y).get_layer("temperature_scaling")
    assert (layer.bias, layer.temperature) == (None, lk.calibration.fit_temperature(x, y))


@pytest.mark.parametrize("sigmoids", [False, True])
def test_the_pixels_of_an_image_are_not_independent_evidence_of_a_bias(sigmoids, monkeypatch):
    monkeypatch.setattr(
        scaling, "blocks_of", lambda z: (np.s_[i : i + 70] for i in range(0, len(z), 70))
    )
    generator, found = np.random.default_rng(0), []
    for bias in [0] * 10 + [2]:
        logits = generator.normal(0, 2, (60, 3))
        labels = (logits + generator.gumbel(size=logits.shape)).argmax(1)
        if sigmoids:
            logits = np.c_[np.zeros(60), logits[:, 0]]
            labels = (generator.random(60) < expit(logits[:, 1])).astype(int)
        logits[:, 1] += 2 * bias
        rows = Predictions(logits, labels, np.arange(60))
        images = rows.take(np.arange(60).repeat(30))  # each has 30 equal pixels
        fits = [CALIBRATORS["bias_corrected"](each, int(sigmoids)) for each in (rows, images)]
        assert (fits[0].bias is None) == (fits[1].bias is None)
        found.append(fits[1].bias is not None)
    assert found[-1]
    assert sum(found) <= 2


def test_an_independent_sigmoid_does_not_hide_one_whose_pixels_err_together():
    generator, found = np.random.default_rng(0), 0
    examples, columns = np.arange(100).repeat(60), np.tile([0, 1], 3000)
    for _ in range(40):
        odds, draws = np.tile([0.0, -2], 3000), generator.random(6000)
        draws[columns == 1] = generator.random(100).repeat(30)
        odds[columns == 0] = generator.normal(0, 2, 3000)
        labels = (draws < expit(odds)).astype(int)
        rows = Predictions(np.c_[0 * odds, odds], labels, examples, columns=columns)
        found += CALIBRATORS["bias_corrected"](rows, 2).bias is not None
    assert found <= 2


@pytest.mark.parametrize("kept", [0, 2])
@pytest.mark.parametrize("method", ["bias_corrected", "vector", "isotonic", "auto"])
def test_a_class_that_the_rows_lack_keeps_its_recall(method, kept):
    x, is_rare = LOGITS / 2 + np.float32([0, 0.7, 0, 0, 0]), LABELS == 4
    rows = ~is_rare | (np.cumsum(is_rare) <= kept)
    found = numpy(wrapped(calibrate, x[rows], LABELS[rows], method=method)(x[is_rare]))
    recall = np.mean(x[is_rare].argmax(1) == 4)
    assert np.mean(found.argmax(1) == 4) == pytest.approx(recall, abs=0.06)


@pytest.mark.filterwarnings("ignore:The model makes no mistake")
@pytest.mark.parametrize("method", ["bias_corrected", "vector", "isotonic"])
@pytest.mark.parametrize("size", [1, 3])
def test_a_sigmoid_without_any_positive_row_still_fires(method, size):
    x, y = ODDS[:, :size] + 2, TAGS[:, :size] * [0, 1, 1][:size]
    found = numpy(wrapped(calibrate, x, y, method=method, multi_label=True)(x))
    assert_array_equal(found[:, 0] > 0.5, x[:, 0] > 0)


def test_sets_show_each_class_and_warn_of_one_that_they_miss(tmp_path):
    x, y = ODDS[:, :1], TAGS[:, 0]
    with pytest.warns(UserWarning, match="rows of class ill. Pass `by_class=True`"):
        wrapped(conformal, x, y, names=["well", "ill"]).save(tmp_path / "sets.keras")
    sets = keras.saving.load_model(tmp_path / "sets.keras")
    inside = numpy(sets(x))
    expected = [inside[y == k, k].mean() for k in (0, 1)]
    assert_allclose(sets.class_coverage, expected)
    assert ["ill", str(y.sum()), f"{expected[1]:.1%}"] in map(str.split, str(sets).splitlines())
    assert "by_class" in str(sets)
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert wrapped(conformal, x, y, by_class=True).class_coverage.min() >= 0.9
        wrapped(conformal, LOGITS, LABELS)


@tensorflow_only
@pytest.mark.parametrize(("wrap", "options"), [(conformal, {}), (calibrate, {"method": "vector"})])
def test_many_logits_are_worked_on_in_blocks(wrap, options):
    generator = np.random.default_rng(0)
    x = 2 * generator.standard_normal((16_000, 400), "float32")
    y = (softmax(x, axis=1).cumsum(1) > 0.999 * generator.random((len(x), 1))).argmax(1)
    tracemalloc.start()
    try:
        wrapped(wrap, x, y, batch_size=250, **options)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2.5 * x.nbytes
