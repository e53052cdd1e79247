import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from loras_keras.parsing.data.folds import NO_FOLD
from loras_keras.parsing.data.out_of_scope import means_out_of_scope
from loras_keras.parsing.scope import ScopeFeatures
from loras_keras.parsing.training.scope_fitting import KnownMessages, fit_scope, unrelated_messages


def around(axis, rows, seed, folds=None):
    vectors = np.random.default_rng(seed).normal(0, 0.15, (rows, 32)) + np.eye(32)[axis]
    folds = np.full(rows, NO_FOLD) if folds is None else folds
    return ScopeFeatures(vectors, folds, np.full(rows, 0.8), np.zeros(rows))


RELATED = around(0, 100, 0, np.arange(100) % 5)
NONE = RELATED.only([])


def fitted(own_unrelated, built_in, is_filler=False):
    return fit_scope(RELATED, [KnownMessages(RELATED, own_unrelated, built_in)], False, is_filler)[
        0
    ]


def test_messages_unlike_any_that_it_has_seen_are_out_of_scope():
    scope = fitted(NONE, around(1, 100, 1))
    inside, outside = scope.chances(around(0, 50, 2)), scope.chances(around(2, 50, 3))
    assert roc_auc_score([1] * 50 + [0] * 50, np.r_[inside, outside]) == 1
    assert inside.mean() > 0.95
    assert outside.mean() < 0.5


def test_a_row_is_not_compared_with_its_own_fold():
    scope = fitted(NONE, around(1, 100, 1))
    assert scope.features(RELATED)[:, 1].max() < 0.95
    itself = RELATED._replace(folds=np.full(100, NO_FOLD))
    assert scope.features(itself)[:, 1] == pytest.approx(1)


def test_a_built_in_message_that_the_bot_is_meant_for_is_left_out():
    built_in = around(1, 100, 1).joined(RELATED.only([0])._replace(folds=np.array([NO_FOLD])))
    scope = fitted(NONE, built_in)
    assert (~scope.is_related).sum() == 100


def test_a_filler_is_out_of_scope_however_near_to_the_rows():
    filler = RELATED.only([0])._replace(vectors=np.eye(32)[:1], folds=np.array([NO_FOLD]))
    built_in = around(1, 100, 1).joined(filler)
    scope = fitted(NONE, built_in, [False] * 100 + [True])
    assert scope.chances(filler) < 0.01
    assert scope.chances(around(0, 50, 2)).mean() > 0.6


def test_the_teams_own_intent_for_other_messages_lowers_the_chance():
    scope = fitted(around(2, 20, 4), around(1, 100, 1))
    assert scope.chances(RELATED._replace(outside=np.full(100, 0.7))).max() == pytest.approx(0.3)
    assert all(map(means_out_of_scope, ["out_of_scope", "OUT-OF-SCOPE", "oos", "nlu_fallback"]))
    assert not means_out_of_scope("scope")


def test_the_built_in_messages_are_distinct():
    messages = unrelated_messages()
    assert len(set(map(str.lower, filter(None, messages)))) == len(messages) > 100
