import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression

from loras_keras.parsing.confidence import confidence, features, intent_chances
from loras_keras.parsing.grammars.top_actions import slot_steps
from loras_keras.parsing.training.confidence_fitting import fit_confidence, fit_intents


def test_confidence_sees_through_smoothing():
    sure, unsure = np.log(np.full(12, 0.9)), np.log([0.9, 0.5, 0.9])
    weights = fit_confidence([sure] * 200 + [unsure] * 200, [True] * 300 + [False] * 100)
    assert confidence(weights, sure) > 0.95
    assert confidence(weights, unsure) == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize(("right", "expected"), [(True, 0.9), (False, 0.1)])
def test_a_few_rows_that_all_agree_give_no_certainty_but_keep_the_order(right, expected):
    seen, worse = np.log([0.99, 0.99]), np.log([0.99, 0.5])
    weights = fit_confidence([seen] * 8, [right] * 8)
    assert confidence(weights, worse) < confidence(weights, seen)
    assert confidence(weights, seen) == pytest.approx(expected, abs=0.01)


def test_on_many_rows_the_fit_is_a_plain_logistic_regression():
    generator = np.random.default_rng(0)
    steps = [-generator.lognormal(-3, 2, generator.integers(1, 20)) for _ in range(5000)]
    x = np.array([features(row) for row in steps])
    correct = generator.random(len(x)) < expit(x @ [1, -1, -0.2, -0.3])
    plain = LogisticRegression(C=1e6, fit_intercept=False).fit(x, correct).predict_proba(x)[:, 1]
    weights = fit_confidence(steps, correct.tolist())
    assert [confidence(weights, row) for row in steps] == pytest.approx(plain, abs=0.015)
    assert 0 < confidence(fit_confidence([], []), steps[0]) < 1


def test_the_steps_of_nested_slots():
    actions = [1, 3, 2, 4, 7, 0, 0, 0, 3, 8, 0, 0]  # symbols: "]", two intents, two slots
    assert slot_steps(actions, 5) == [slice(1, 8), slice(3, 6), slice(8, 11)]


def test_the_intents_temperature():
    generator = np.random.default_rng(0)
    logits = 3 * generator.normal(size=(5000, 4))
    labels = np.argmax(logits / 2 + generator.gumbel(size=logits.shape), axis=1)
    assert fit_intents(list(logits), labels.tolist()) == pytest.approx(2, abs=0.1)
    assert intent_chances(logits[0], 2) == pytest.approx(softmax(logits[0] / 2))
    sure = np.array([0.0, -3.0])
    assert intent_chances(sure, fit_intents([sure] * 8, [0] * 8))[0] == pytest.approx(0.9, abs=1e-3)
    assert fit_intents([], []) == fit_intents([np.zeros(1)], [0]) == 1
