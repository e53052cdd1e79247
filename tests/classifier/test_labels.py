"""Every tool reads every kind of label alike, and keeps the identity of the rows."""

import re

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

import loras_keras as lk
from loras_keras import calibration
from tests.helpers import numpy, predictions, untraced

LABELS, PROBABILITIES = predictions(120)
LOGITS = np.log(PROBABILITIES).astype("float32")
NAMES = np.array(["ant", "bee", "cat", "dog", "émeu"])
KINDS = {
    **{dtype: LABELS.astype(dtype) for dtype in ("int8", "uint64")},
    "nullable": pd.Series(LABELS, dtype="Int64"),
    "list": NAMES[LABELS].tolist(),
    "categories": pd.Series(NAMES[LABELS], dtype="category"),
}
pytestmark = pytest.mark.filterwarnings("ignore:.*(cluster|rows of each class)")


@pytest.fixture(autouse=True)
def _untraced():
    with untraced():
        yield


def build():
    dense = keras.layers.Dense(5, "softmax", kernel_initializer="identity")
    return keras.Sequential([keras.Input((5,)), dense])


def through_every_tool(y):
    data, quick = (LOGITS, y), {"epochs": 1, "batch_size": 120, "verbose": False}
    measures = "negative_log_likelihood", "brier_score", "classwise_calibration_error"
    return [
        numpy(calibration.calibrate(build(), data, batch_size=120)(LOGITS)),
        numpy(calibration.conformal(build(), data, by_class=True, batch_size=120)(LOGITS)),
        [getattr(calibration, name)(PROBABILITIES, y) for name in measures],
        calibration.fit_temperature(LOGITS, y),
        lk.compare(build, data, data, methods="prior", seeds=1, **quick).runs[0]["nll"],
        lk.find_label_errors(build, data, folds=1, **quick).scores,
        lk.structural.bayes_error_bounds(LOGITS, y),
    ]


@pytest.fixture(scope="module")
def expected():
    with untraced():
        return through_every_tool(LABELS)


@pytest.mark.parametrize("kind", KINDS)
def test_every_tool_takes_every_kind_of_label(kind, expected):
    for found, wanted in zip(through_every_tool(KINDS[kind]), expected, strict=True):
        assert_allclose(found, wanted, atol=1e-5)


@pytest.mark.parametrize("dtype", [*np.typecodes["AllInteger"], "float16", "object", "U"])
def test_the_reader_that_they_share_takes_every_type(dtype):
    found = calibration.brier_score(PROBABILITIES, LABELS.astype(dtype))
    assert found == calibration.brier_score(PROBABILITIES, LABELS)


def test_strings_in_a_data_set(expected):
    data = tf.data.Dataset.from_tensor_slices((LOGITS, NAMES[LABELS])).batch(4)
    assert_allclose(numpy(calibration.calibrate(build(), data)(LOGITS)), expected[0], atol=1e-5)
    data = data.unbatch().batch(120)
    result = lk.compare(build, data, data, methods="prior", seeds=1, epochs=1, verbose=False)
    assert result.runs[0]["nll"] == pytest.approx(expected[4], abs=1e-5)


def test_compare_takes_weights_by_string_and_the_ignored_class_of_the_loss():
    def ignoring():
        model = build()
        model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(ignore_class=0))
        return model

    runs = [
        lk.compare(
            ignoring, data, data, None, "none", 1, epochs=1, fit={"class_weight": weights}
        ).runs[0]
        for data, weights in [((LOGITS, LABELS), {2: 9}), ((LOGITS, NAMES[LABELS]), {"cat": 9})]
    ]
    assert runs[0]["rows"] == runs[1]["rows"] == np.count_nonzero(LABELS)
    assert runs[0]["nll"] == pytest.approx(runs[1]["nll"])


def test_names_give_strings_another_order_which_a_wrapper_keeps(expected):
    data = LOGITS, NAMES[::-1][LABELS]
    with pytest.raises(ValueError, match="pass it as `names`"):
        calibration.calibrate(build(), data)
    model = calibration.calibrate(build(), data, names=NAMES[::-1])
    assert_allclose(numpy(model(LOGITS)), expected[0], atol=1e-5)
    by_name, by_id = (calibration.conformal(model, (LOGITS, y)) for y in (data[1], LABELS))
    assert_array_equal(by_name.class_coverage, by_id.class_coverage)


def test_strings_that_cannot_be_matched_to_the_outputs_are_refused():
    with pytest.raises(ValueError, match=r"exactly the model's 5 classes.*Received: 4 classes"):
        calibration.calibrate(build(), (LOGITS, NAMES[LABELS % 4]))
    with pytest.raises(ValueError, match="`ignore_class`"):
        calibration.calibrate(build(), (LOGITS, NAMES[LABELS]), ignore_class="ant")
    with pytest.raises(ValueError, match="Received: 'émeu' in row"):
        calibration.calibrate(build(), (LOGITS, NAMES[LABELS]), names=[*NAMES[:4], "emu"])


def listed_rows(data, folder):
    page = calibration.report(build(), data, folder).read_text("utf-8")
    rows = re.findall(r"<tr>(?:<td>([^<%]*)</td>)?<td>[\d.]+%</td>", page.split('"mistakes"')[1])
    assert rows
    return rows


def test_the_report_names_rows_as_the_user_does_or_not_at_all(tmp_path):
    wrong = np.flatnonzero(LOGITS.argmax(1) != LABELS)
    wrong = wrong[np.argsort(-PROBABILITIES[wrong].max(1))][:50]
    rows = tf.data.Dataset.from_tensor_slices((LOGITS, LABELS))
    assert listed_rows(rows.batch(50), tmp_path) == [str(row) for row in wrong]
    frame = pd.DataFrame(LOGITS, [f"<{row}>" for row in range(120)])
    assert listed_rows((frame, LABELS), tmp_path) == [f"&lt;{row}&gt;" for row in wrong]
    once = rows.shuffle(120, reshuffle_each_iteration=False)
    for data in rows.shuffle(120).batch(50), once.batch(50), iter(rows.batch(50)):
        assert not any(listed_rows(data, tmp_path))


def test_the_frame_of_label_errors_joins_the_users_table():
    index = np.random.default_rng(0).permutation(120) + 7
    frame = pd.DataFrame(LOGITS, index).assign(given=NAMES[LABELS])
    data = frame[list(range(5))].to_numpy(), frame.given
    found = lk.find_label_errors(build, data, epochs=1, folds=1, verbose=False)
    joined = frame.join(found.to_frame())
    assert_array_equal(joined.label, joined.given)
    assert str(found).splitlines()[3].split()[0] == str(index[found.rows[0]])


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_gaps_in_the_inputs_are_refused_before_training_unless_the_model_fills_them(bad):
    def hiding(*first):
        layers = [keras.layers.Dense(5, "relu"), keras.layers.Dense(5, "softmax")]
        return keras.Sequential([keras.Input((5,)), *first, *layers])

    x, quick = LOGITS.copy(), {"epochs": 1, "verbose": False}
    x[[77, 90], 2] = bad
    with pytest.raises(ValueError, match=r"finite numbers in `data`.* in row 77"):
        lk.find_label_errors(hiding, (x, LABELS), **quick)
    with pytest.raises(ValueError, match=r"finite numbers in `train`.* in row 77"):
        lk.compare(hiding, (x, LABELS), (LOGITS, LABELS), **quick)
    fill = keras.layers.Lambda(lambda x: keras.ops.nan_to_num(x, 0, 0, 0))
    found = lk.find_label_errors(lambda: hiding(fill), (x, LABELS), folds=1, **quick)
    assert np.isfinite(found.scores).all()
