import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.special import expit, softmax
from sklearn.metrics import f1_score

import loras_keras as lk
from tests.helpers import untraced

GENERATOR = np.random.default_rng(0)
RIGHT = GENERATOR.integers(5, size=4000)


@pytest.fixture(autouse=True)
def eager():
    with untraced():
        yield


def chances(skill):
    return softmax(skill * (skill * np.eye(5)[RIGHT] + GENERATOR.normal(size=(4000, 5))), axis=1)


def mistaken(share):
    return np.where(GENERATOR.random(4000) < share, (RIGHT + 1) % 5, RIGHT)


@pytest.mark.parametrize("share", [0, 0.1, 0.4])
def test_it_flags_about_as_many_as_are_wrong_though_the_model_errs_too(share):
    predicted, y = chances(2), mistaken(share)
    assert np.mean(predicted.argmax(1) != RIGHT) > 0.2
    found = lk.find_label_errors(predicted, y)
    assert len(found.rows) / 4000 == pytest.approx(share, abs=0.04)
    assert_array_equal(np.sort(found.rows), np.flatnonzero(found.suggested != y))
    if share:
        assert f1_score(y != RIGHT, found.suggested != y) > 0.7
        assert np.mean(found.suggested == RIGHT) > 1 - 0.7 * share


def test_a_few_plain_mistakes_among_few_rows_are_all_found():
    y = RIGHT[:60].copy()
    y[[3, 30, 31]] = (y[[3, 30, 31]] + 2) % 5
    assert sorted(lk.find_label_errors(chances(6)[:60], y).rows) == [3, 30, 31]


def test_tokens(tmp_path):
    right = RIGHT.reshape(-1, 8).copy()
    right[:, 6:] = -100
    y = right.copy()
    y[[4, 9], [2, 5]] = (y[[4, 9], [2, 5]] + 1) % 5
    found = lk.find_label_errors(chances(7).reshape(-1, 8, 5), y, ignore_class=-100)
    assert_array_equal(found.suggested, right)
    assert_array_equal(np.isnan(found.scores), y == -100)
    assert sorted(found.to_frame().query("flagged").position.items()) == [(4, 2), (9, 5)]
    assert "2 of 3,000 labels" in str(found)
    page = found.report(tmp_path, examples=[[*"abcdef"]] * 500).read_text("utf-8")
    assert "a b <mark>c</mark> d e f" in page


def test_several_sigmoids():
    right = (GENERATOR.random((500, 3)) < 0.3).astype(int)
    y = right.copy()
    y[[4, 9], [2, 0]] ^= 1
    predicted = expit(12 * right - 6 + GENERATOR.normal(size=right.shape))
    found = lk.find_label_errors(predicted, y, names=["a", "b", "c"])
    assert_array_equal(found.suggested, right)
    assert sorted(found.rows) == [4, 9]
    assert found.to_frame().suggested.loc[4].iloc[0] == ("c" if right[4, 2] else "not c")


def test_the_columns_of_two_tables_name_several_sigmoids():
    y = np.random.default_rng(0).integers(2, size=(60, 2))
    tables = (pd.DataFrame(values, columns=["spam", "rude"]) for values in (0.1 + 0.8 * y, y))
    assert "not spam" in lk.find_label_errors(*tables).to_frame().to_numpy()
