import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure

from loras_keras.calibration import expected_calibration_error
from loras_keras.calibration.plots import reliability_diagram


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


def test_the_diagram_has_a_point_for_each_filled_bin():
    ax = reliability_diagram(Figure().subplots(), [0.1, 0.9, 0.92], [0, 1, 0], bins=2)
    np.testing.assert_allclose(ax.lines[-1].get_xydata(), [[0.1, 0], [0.91, 0.5]])
    assert [bar.get_height() for bar in ax.patches] == pytest.approx([1 / 3, 2 / 3])
