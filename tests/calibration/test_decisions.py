"""Conformal sets and safe thresholds keep what they promise."""

import math

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.special import expit

from loras_keras.calibration import conformal, precision_threshold
from loras_keras.calibration.sets import limits
from loras_keras.classifier.predictions import Output, Predictions
from tests.helpers import numpy, predictions, untraced

pytestmark = pytest.mark.filterwarnings("ignore:These .* rows cannot show")

LABELS, PROBABILITIES = predictions(2000)
LOGITS = np.log(PROBABILITIES).astype("float32")


def sets_of(x, y, *arguments, activation="softmax", **options):
    model = keras.Sequential([keras.Input(x.shape[1:]), keras.layers.Activation(activation)])
    with untraced():
        return numpy(conformal(model, (x, y), *arguments, batch_size=2000, **options)(x))


def plain_limit(chances, coverage):
    return sorted(chances, reverse=True)[math.ceil((len(chances) + 1) * coverage) - 1]


@pytest.mark.parametrize("by_class", [False, True])
@pytest.mark.parametrize("outputs", [1, 5])
def test_sets_are_those_of_a_plain_computation(outputs, by_class):
    x, y, p = LOGITS[:300], LABELS[:300], PROBABILITIES[:300]
    if outputs == 1:
        x, y = x[:, :1] - x[:, 1:2], (y == 0).astype(int)
        p = expit(np.c_[-x, x].astype(float))
    own = p[range(300), y]
    lowest = [plain_limit(own[y == k] if by_class else own, 0.87) for k in range(p.shape[1])]
    found = sets_of(x, y, 0.87, by_class, activation="sigmoid" if outputs == 1 else "softmax")
    assert found.dtype == np.int32
    assert_array_equal(found, p >= lowest)


@pytest.mark.parametrize("by_class", [False, True])
def test_coverage_of_new_rows_lies_in_its_interval(by_class):
    covered, generator = [], np.random.default_rng(0)
    for _ in range(200):
        seen, new = np.split(generator.permutation(2000), [200])
        output = Output(Predictions(LOGITS[seen], LABELS[seen], seen), True, -1, 0)
        inside = LOGITS[new, LABELS[new]] >= limits(output, 0.8, by_class)[LABELS[new]]
        by_label = np.bincount(LABELS[new], inside) / np.bincount(LABELS[new])
        covered.append(by_label if by_class else [inside.mean()])
    means, noise = np.mean(covered, 0), 3 * np.std(covered, 0) / 200**0.5
    assert (means >= 0.8 - noise).all()
    assert (means <= 0.8 + (1 / 41 if by_class else 1 / 201) + noise).all()


def test_a_multi_label_model_has_sets_by_class():
    x, y = LOGITS[:300], np.eye(5)[LABELS[:300]] + np.eye(5)[(LABELS[:300] + 1) % 5]
    lowest = [plain_limit(x[y[:, k] == 1, k], 0.87) for k in range(5)]
    assert_array_equal(sets_of(x, y, 0.87, True, activation="sigmoid"), x >= lowest)
    with pytest.raises(ValueError, match="by_class=True"):
        sets_of(x, y, activation="sigmoid")


def test_too_few_rows_give_full_sets_and_weights_are_refused():
    with pytest.warns(UserWarning, match="needs 9 rows"):
        assert sets_of(LOGITS[:8], LABELS[:8]).all()
    assert not sets_of(LOGITS[:9], LABELS[:9]).all()
    with pytest.raises(ValueError, match="soft labels"):
        sets_of(LOGITS[:20], PROBABILITIES[:20])
    with pytest.raises(ValueError, match="`coverage`"):
        sets_of(LOGITS, LABELS, 90)


@pytest.mark.parametrize("rows", [100, 2000])
def test_a_threshold_keeps_its_level(rows):
    """Accuracy rises from 0.7 to 1 with the confidence, so 0.9 needs a threshold of a third."""
    generator, found = np.random.default_rng(0), []
    for _ in range(200):
        confidences = generator.random(rows)
        correct = generator.random(rows) < 0.7 + 0.3 * confidences
        found.append(precision_threshold(confidences, correct, 0.9, 0.9))
    assert np.mean(np.array(found) < 1 / 3) <= 0.1
    assert rows == 100 or np.median(found) < 0.5


@given(st.integers(1, 300), st.integers(1, 20), st.floats(0.5, 0.99), st.integers(0, 99))
def test_a_threshold_is_reached_on_its_own_rows_in_any_order(rows, levels, precision, seed):
    generator = np.random.default_rng(seed)
    confidences = generator.integers(levels + 1, size=rows) / levels
    correct = generator.random(rows) < confidences**0.2
    found = precision_threshold(confidences, correct, precision)
    assert found == precision_threshold(confidences[::-1, None], correct[::-1], precision)
    assert found == math.inf or correct[confidences >= found].mean() >= precision


def test_the_fewest_rows_that_give_a_threshold():
    assert precision_threshold([0.7] * 45, [True] * 45) == 0.7  # 0.95⁴⁵ is just under 0.1
    assert precision_threshold([0.7] * 44, [True] * 44) == math.inf
