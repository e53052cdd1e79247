import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import brier_score_loss, log_loss

from loras_keras import calibration
from tests.helpers import predictions

LABELS, PROBABILITIES = predictions()
ON_PROBABILITIES = [
    calibration.negative_log_likelihood,
    calibration.brier_score,
    calibration.classwise_calibration_error,
]


def test_scoring_rules_against_scikit_learn():
    expected = pytest.approx(log_loss(LABELS, PROBABILITIES))
    assert calibration.negative_log_likelihood(PROBABILITIES, LABELS) == expected
    logits = np.log(PROBABILITIES) + 3
    assert calibration.negative_log_likelihood(logits, LABELS, from_logits=True) == expected
    expected = pytest.approx(brier_score_loss(LABELS, PROBABILITIES))
    assert calibration.brier_score(PROBABILITIES, LABELS) == expected
    assert calibration.negative_log_likelihood([[1, 0]], [1]) == pytest.approx(-np.log(1e-7))


@pytest.mark.parametrize("measure", ON_PROBABILITIES)
def test_labels_and_probabilities_in_any_form(measure):
    expected = pytest.approx(measure(PROBABILITIES, LABELS))
    assert measure(PROBABILITIES.tolist(), np.eye(5)[LABELS]) == expected
    assert measure(PROBABILITIES.reshape(50, 10, 5), LABELS.reshape(50, 10, 1)) == expected
    padded = np.r_[PROBABILITIES, [[np.nan] * 5]], np.r_[LABELS, -1]
    assert measure(*padded, ignore_class=-1) == expected
    half = keras.ops.cast(PROBABILITIES, "bfloat16")
    assert measure(half, LABELS) == pytest.approx(expected.expected, rel=0.02)


@pytest.mark.parametrize("measure", ON_PROBABILITIES)
@pytest.mark.parametrize(
    ("probabilities", "labels", "message"),
    [
        ([], [], "empty"),
        ([[np.nan, 1]], [0], "NaN"),
        ([[2, -1]], [0], "not logits"),
        ([[0.9, 0.8]], [0], "sums to 1.7"),
        ([[0.5, 0.5]], [2], r"in \[0, 2\).*Received: 2"),
        ([[0.5, 0.5]], ["cat"], "class ids"),
        ([[0.5, 0.5]], [[0.3, 0.7]], "soft"),
        ([[0.5, 0.5]], [0, 1], "one label for each row"),
        ([0.5, 0.5], 0, "classes on the last axis"),
    ],
)
def test_mistakes_are_named(measure, probabilities, labels, message):
    with pytest.raises(ValueError, match=message):
        measure(probabilities, labels)


@given(st.lists(st.tuples(st.sampled_from([0, 0.3, 0.5, 0.9, 1]), st.booleans()), min_size=1))
def test_risk_and_coverage_match_a_plain_loop(pairs):
    def answered(threshold):
        return [not right for confidence, right in pairs if confidence >= threshold]

    columns = list(zip(*pairs, strict=True))
    curve = calibration.risk_coverage_curve(*columns)
    assert curve.thresholds.tolist() == sorted(set(columns[0]), reverse=True)
    assert curve.risk == pytest.approx([np.mean(answered(t)) for t in curve.thresholds])
    assert curve.coverage * len(pairs) == pytest.approx(
        [len(answered(t)) for t in curve.thresholds]
    )
    area = np.mean([np.mean(answered(confidence)) for confidence in columns[0]])
    assert calibration.area_under_risk_coverage(*columns) == pytest.approx(area)


def test_the_bootstrap_agrees_with_scipy_and_pairs_its_arrays():
    values = PROBABILITIES.max(1)
    theirs = stats.bootstrap([values], np.mean, confidence_level=0.9, method="percentile", rng=0)
    ours = calibration.bootstrap_interval(np.mean, values, level=0.9)
    assert ours == pytest.approx(tuple(theirs.confidence_interval), abs=0.002)
    assert calibration.bootstrap_interval(lambda a, b: np.mean(a - b), values, values) == (0, 0)
    for arrays, message in (([[]], "empty"), ([[1], [1, 2]], "equal length"), ([[np.nan]], "NaN")):
        with pytest.raises(ValueError, match=message):
            calibration.bootstrap_interval(np.mean, *arrays)
