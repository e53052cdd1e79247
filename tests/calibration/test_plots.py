import io

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import loras_keras as lk
from tests.helpers import numpy


def test_the_diagram_has_a_point_a_count_and_an_interval_for_each_filled_bin():
    given = Figure().subplots()
    ax = lk.calibration.plot_reliability([0.1, 0.9, 0.92], [0, 1, 0], bins=2, ax=given)
    assert ax is given
    assert_allclose(ax.lines[-1].get_xydata(), [[0.1, 0], [0.91, 0.5]])
    assert [bar.get_height() for bar in ax.patches] == pytest.approx([1 / 3, 2 / 3])
    assert [text.get_text() for text in ax.texts[:2]] == ["1", "2"]
    # Wilson's interval for 1 of 2.
    assert_allclose(ax.collections[0].get_segments()[1][:, 1], [0.0945, 0.9055], atol=1e-4)


def test_risk_curves_differ_without_colour():
    ax = lk.calibration.plot_risk_coverage([0.9, 0.6], [1, 0], label="$a^$", ax=Figure().subplots())
    lk.calibration.plot_risk_coverage([0.9, 0.6], [0, 1], label="_b", ax=ax)
    assert len({line.get_linestyle() for line in ax.lines}) == 2
    assert_allclose(ax.lines[1].get_xydata(), [[0, 1], [0.5, 1], [1, 0.5]])
    assert len(ax.get_legend().get_texts()) == 2
    ax.figure.savefig(io.BytesIO())


def test_the_heat_map_shows_the_chosen_labels_by_their_plain_names():
    loss, names = lk.losses.ConfusionSmoothing(200), [f"$x^{k}^$" for k in range(200)]
    ax = lk.calibration.plot_noise(loss, [7, names[3]], names=names, ax=Figure().subplots())
    noise = numpy(loss.noise([7, 3]))
    assert_allclose(ax.images[0].get_array().filled(-1), [[-1, noise[0, 3]], [noise[1, 7], -1]])
    assert [label.get_text() for label in ax.get_yticklabels()] == [names[7], names[3]]
    ax.figure.savefig(io.BytesIO())
    for arguments, message in (
        ({}, "choose them with `labels`"),
        ({"labels": [1, 200]}, r"in \[0, 200\)"),
        ({"labels": [1, 2], "names": np.array(["a"])}, "200 `names`"),
    ):
        with pytest.raises(ValueError, match=message):
            lk.calibration.plot_noise(loss, **arguments)
