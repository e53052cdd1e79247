"""Every tool and wrapper sees what a KerasHub task's `predict` sees."""

import re
from types import SimpleNamespace

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

import loras_keras as lk
from tests.helpers import BACKEND, tensorflow_only, untraced

hub = pytest.importorskip("keras_hub", exc_type=ImportError)
Y = np.arange(48) % 2
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "good", "bad", "film", "book"]


def image_task():
    """Its pixels mean something only after the converter has shifted them."""
    inputs = keras.Input((4, 4, 3))
    converter = hub.layers.ImageConverter((4, 4), scale=1 / 16, offset=-8.0)
    backbone = hub.models.Backbone(inputs=inputs, outputs=keras.layers.Conv2D(8, 1)(inputs))
    preprocessor = hub.models.ImageClassifierPreprocessor(converter)
    task = hub.models.ImageClassifier(backbone, 2, preprocessor)
    task.compile(keras.optimizers.Adam(0.05))
    return task


def text_task():
    backbone = hub.models.BertBackbone(len(WORDS), 0, 1, 8, 8, dropout=0, max_sequence_length=6)
    tokenizer = hub.models.BertTokenizer(WORDS)
    preprocessor = hub.models.BertTextClassifierPreprocessor(tokenizer, sequence_length=6)
    task = hub.models.BertTextClassifier(backbone, 2, preprocessor, dropout=0)
    task.compile(keras.optimizers.Adam(0.05))
    return task


@pytest.fixture(scope="module", params=["image", "text"])
def case(request):
    """A trained task, its rows, and labels of which an eighth are wrong."""
    generator = np.random.default_rng(0)
    if request.param == "image":
        build = image_task
        x = (112 + 32 * Y[:, None, None, None] + generator.normal(0, 9, (48, 6, 6, 3))).astype("f4")
    else:
        build, x = text_task, [f"{WORDS[5 + y]} {generator.choice(WORDS[7:])}" for y in Y]
    keras.utils.set_random_seed(0)
    task = build()
    task.fit(x, Y, batch_size=16, epochs=6, verbose=0)
    logits = task.predict(x, verbose=0)
    assert_array_equal(logits.argmax(1), Y)
    noisy = np.where(np.arange(48) % 16 < 2, 1 - Y, Y)
    return SimpleNamespace(build=build, task=task, x=x, logits=logits, noisy=noisy)


def test_a_calibrated_model_takes_the_raw_rows(case):
    model = lk.calibration.calibrate(case.task, (case.x, case.noisy))
    temperature = lk.calibration.fit_temperature(case.logits, case.noisy)
    expected = keras.ops.convert_to_numpy(keras.ops.softmax(case.logits / temperature))
    assert_allclose(model.predict(case.x, verbose=0), expected, atol=1e-4)
    assert_allclose(model.predict_on_batch(case.x[:4]), expected[:4], atol=1e-4)


@untraced()
def test_a_saved_wrapper_keeps_the_preprocessor(case, tmp_path):
    data = tf.data.Dataset.from_tensor_slices((case.x, Y)).batch(24)
    sets = lk.calibration.conformal(case.task, data, 0.97)
    sets.save(tmp_path / "sets.keras")
    loaded = keras.saving.load_model(tmp_path / "sets.keras")
    assert_array_equal(loaded.predict(data, verbose=0), np.eye(2)[Y])


@tensorflow_only
def test_an_export_holds_the_preprocessor(case, tmp_path):
    model = lk.calibration.calibrate(case.task, (case.x, case.noisy))
    model.export(tmp_path / "export", verbose=False)
    served = tf.saved_model.load(tmp_path / "export").serve(tf.constant(case.x))
    assert_allclose(served, model.predict(case.x, verbose=0), atol=1e-5)


@untraced()
def test_the_report_scores_what_the_task_predicts(case, tmp_path):
    page = lk.calibration.report(case.task, (case.x, case.noisy), tmp_path).read_text("utf-8")
    assert re.search(r"Accuracy</th><td>(.*?)<", page)[1] == "87.5%"


def test_an_attached_task_trains_on_preprocessed_rows(case):
    task, loss = case.build(), lk.losses.ConfusionSmoothing(2, from_logits=True)
    model = lk.attach(task, loss)
    model.compile(keras.optimizers.Adam(0.05), loss, metrics=["accuracy"])
    history = model.fit(case.x, Y, 12, 6, 0, validation_split=0.25).history
    assert history["val_accuracy"][-1] == model.evaluate(case.x, Y, verbose=0)[1] == 1
    assert model.test_on_batch(case.x, Y)[1] == 1
    assert_array_equal(task.predict(case.x, verbose=0).argmax(1), Y)


def test_compare_and_the_label_search(case):
    options = {"epochs": 6, "batch_size": 16, "verbose": False}
    result = lk.compare(case.build, (case.x, Y), (case.x, case.noisy), None, "robust", 1, **options)
    assert result.runs[0]["accuracy"] == 0.875
    found = lk.find_label_errors(case.build, (case.x, case.noisy), folds=1, **options)
    assert_array_equal(np.sort(found.rows), np.flatnonzero(case.noisy != Y))


@pytest.mark.skipif(BACKEND != "tensorflow", reason="KerasHub's preprocessing has no gradient here")
@pytest.mark.parametrize("case", ["image"], indirect=True)
def test_the_critical_sample_search_moves_the_raw_pixels(case):
    ratios = [lk.structural.critical_sample_ratio(case.task, case.x, r, seed=0) for r in (1, 60)]
    assert ratios == [0, 1]
