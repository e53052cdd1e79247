from collections import Counter

from loras_keras.parsing.data.folds import deal_folds
from loras_keras.parsing.data.holdout import digest
from loras_keras.parsing.settings import make_settings
from loras_keras.parsing.training.late_rows import LATE, choose_late_rows
from tests.helpers import example

ROWS = [example(f"{intent} {i}", f"[IN:{intent} ]") for intent in "ABC" for i in range(10)]


def test_each_intent_is_spread_evenly_whatever_the_order():
    folds = deal_folds(ROWS, 5, seed=0)
    assert set(Counter(zip((row.tree.name for row in ROWS), folds, strict=True)).values()) == {2}
    assert deal_folds(ROWS[::-1], 5, seed=0) == folds[::-1] != deal_folds(ROWS[::-1], 5, seed=1)


def test_equal_utterances_share_a_fold_and_earlier_ones_keep_theirs():
    folds = deal_folds([*ROWS, example("a  3", "[IN:B ]")], 5, 0, {digest("A 0"): 4})
    assert (folds[0], folds[-1]) == (4, folds[3])


def test_rows_that_differ_only_in_punctuation_stay_together():
    rows = [example(f"go {i}{mark}", "[IN:A ]") for i in range(10) for mark in ("", "?", " !")]
    late = choose_late_rows(rows, make_settings({"holdout": 0.2}), ())
    assert late.count(LATE) == 6
    for folds in late, deal_folds(rows, 5, seed=0):
        assert folds[::3] == folds[1::3] == folds[2::3]
    assert LATE not in choose_late_rows(rows[:3], make_settings({"holdout": 0.2}), ())
