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
    converter = hub.layers.ImageConverter((4, 4), scale=1 / 16, offset=-8.0)
    backbone = hub.models.VGGBackbone([1], [8], (4, 4, 3))
    preprocessor = hub.models.ImageClassifierPreprocessor(converter)
    task = hub.models.ImageClassifier(backbone, 2, preprocessor)
    task.compile(keras.optimizers.Adam(0.05))
    return task


def text_task():
    backbone = hub.models.BertBackbone(len(WORDS), 1, 1, 16, 16, dropout=0, max_sequence_length=6)
    tokenizer = hub.models.BertTokenizer(WORDS)
    preprocessor = hub.models.BertTextClassifierPreprocessor(tokenizer, sequence_length=6)
    task = hub.models.BertTextClassifier(backbone, 2, preprocessor, dropout=0)
    task.compile(keras.optimizers.Adam(0.01))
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
    for _ in range(40):
        task.train_on_batch(x, Y)
    logits = task.predict(x, 48, verbose=0)
    assert_array_equal(logits.argmax(1), Y)
    noisy = np.where(np.arange(48) % 16 < 2, 1 - Y, Y)

    def trained():
        twin = build()
        twin.set_weights(task.get_weights())
        twin.compile(keras.optimizers.SGD(0.0))
        return twin

    return SimpleNamespace(trained=trained, task=task, x=x, logits=logits, noisy=noisy)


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
    loaded = tf.saved_model.load(tmp_path / "export")
    assert_allclose(loaded.serve(tf.constant(case.x)), model.predict(case.x, verbose=0), atol=1e-5)


@untraced()
def test_the_report_scores_what_the_task_predicts(case, tmp_path):
    page = lk.calibration.report(case.task, (case.x, case.noisy), tmp_path).read_text("utf-8")
    assert re.search(r"Accuracy</th><td>(.*?)<", page)[1] == "87.5%"


@untraced()
def test_an_attached_task_trains_as_the_task_itself_does(case):
    results = []
    for attach in False, True:
        task, loss = case.trained(), lk.losses.UniformSmoothing(from_logits=True)
        model = lk.attach(task, loss) if attach else task
        model.compile(keras.optimizers.SGD(0.1), loss, metrics=["accuracy"])
        options = {"batch_size": 18, "shuffle": False, "verbose": 0}
        if attach:
            history = model.fit(case.x, case.noisy, validation_split=0.25, **options).history
        else:  # a task cannot split a list
            options["validation_data"] = case.x[36:], case.noisy[36:]
            history = model.fit(case.x[:36], case.noisy[:36], **options).history
        scores = model.evaluate(case.x, Y, verbose=0), model.test_on_batch(case.x, Y)
        results.append(np.r_[history["loss"], history["val_loss"], *scores])
    assert_allclose(*results, rtol=1e-4)


@untraced()
def test_compare_and_the_label_search(case):
    data, options = (case.x, case.noisy), {"epochs": 1, "batch_size": 48, "verbose": False}
    (run,) = lk.compare(case.trained, data, data, methods="robust", seeds=1, **options).runs
    nll = lk.calibration.negative_log_likelihood(case.logits, case.noisy, from_logits=True)
    assert (run["accuracy"], run["nll"]) == (0.875, pytest.approx(nll, rel=1e-4))
    found = lk.find_label_errors(case.trained, data, folds=1, **options)
    assert_array_equal(np.sort(found.rows), np.flatnonzero(case.noisy != Y))


@pytest.mark.skipif(BACKEND != "tensorflow", reason="KerasHub's preprocessing has no gradient here")
@pytest.mark.parametrize("case", ["image"], indirect=True)
def test_the_critical_sample_search_moves_the_raw_pixels(case):
    ratios = [lk.structural.critical_sample_ratio(case.task, case.x, r, seed=0) for r in (1, 60)]
    assert ratios == [0, 1]
