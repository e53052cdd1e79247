import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.calibration import calibration_curve

from loras_keras.calibration import (
    classwise_calibration_error,
    expected_calibration_error,
    maximum_calibration_error,
)
from tests.helpers import predictions


@given(st.lists(st.tuples(st.floats(0, 1), st.booleans()), min_size=1), st.integers(1, 20))
def test_matches_a_plain_loop(pairs, bins):
    expected = 0
    for b in range(bins):
        low = b / bins if b else -1
        expected += abs(sum(c - right for c, right in pairs if low < c <= (b + 1) / bins))
    found = expected_calibration_error(*zip(*pairs, strict=True), bins=bins)
    assert found == pytest.approx(expected / len(pairs))


def test_the_ends_of_the_range_fall_in_the_end_bins():
    assert expected_calibration_error([0.95, 1.0], [1, 0]) == pytest.approx(0.475)
    assert expected_calibration_error([0.0, 0.05], [1, 0]) == pytest.approx(0.475)


@pytest.mark.parametrize(
    ("confidences", "correct", "message"),
    [
        ([], [], "empty"),
        ([math.nan], [1], "NaN"),
        ([2.5], [1], "not logits"),
        ([0.5], [3], "true or false"),
        ([0.5, 0.5], [1], "one confidence for each"),
    ],
)
def test_mistakes_are_named(confidences, correct, message):
    with pytest.raises(ValueError, match=message):
        expected_calibration_error(confidences, correct)


def test_bins_of_equal_mass():
    generator = np.random.default_rng(0)
    confidences, correct = generator.beta(5, 1, 60), generator.random(60) < 0.8
    gaps = abs((confidences - correct)[confidences.argsort()].reshape(6, 10).mean(1))
    options = {"bins": 6, "binning": "mass"}
    assert expected_calibration_error(confidences, correct, **options) == pytest.approx(gaps.mean())
    assert maximum_calibration_error(confidences, correct, **options) == pytest.approx(gaps.max())
    # Equal confidences share a bin, so the order of the rows cannot matter.
    assert expected_calibration_error([0.5] * 4, [1, 1, 0, 0], 2, binning="mass") == 0
    with pytest.raises(ValueError, match="'width' or 'mass'"):
        expected_calibration_error([1], [1], binning="quantile")


def test_against_scikit_learn():
    labels, probabilities = predictions()
    errors = []
    for k, column in enumerate(probabilities.T):
        accuracies, means = calibration_curve(labels == k, column, n_bins=15)
        counts = np.histogram(column, 15, (0, 1))[0]
        errors.append(np.average(abs(accuracies - means), weights=counts[counts > 0]))
    assert classwise_calibration_error(probabilities, labels) == pytest.approx(np.mean(errors))
    accuracies, means = calibration_curve(labels == k, column, n_bins=10, strategy="quantile")
    found = expected_calibration_error(column, labels == k, 10, binning="mass")
    assert found == pytest.approx(abs(accuracies - means).mean())


@pytest.mark.slow
def test_against_torchmetrics():
    import torch
    from torchmetrics.functional.classification import multiclass_calibration_error

    labels, probabilities = predictions()
    outcomes = probabilities.max(1), probabilities.argmax(1) == labels
    for ours, norm in ((expected_calibration_error, "l1"), (maximum_calibration_error, "max")):
        theirs = multiclass_calibration_error(
            *map(torch.tensor, (probabilities, labels)), 5, 15, norm
        )
        assert ours(*outcomes) == pytest.approx(float(theirs), abs=1e-6)
