import random

import pytest
from sklearn.metrics import precision_recall_fscore_support

from loras_keras.parsing.evaluation.evaluate import by_label
from loras_keras.parsing.evaluation.label_scores import describe_mistake
from loras_keras.parsing.evaluation.scores import judged_slots
from tests.parsing.evaluation.judged import judged

TEXT, RIGHT = "from york to new york", "[IN:GO [SL:FROM york ] [SL:TO new york ] ]"
ANSWERS = {
    "[IN:FLY [SL:FROM york ] [SL:TO new york ] ]": "intent GO taken for FLY",
    "[IN:GO [SL:TO york ] [SL:TO new york ] ]": "slot FROM taken for TO",
    "[IN:GO [SL:FROM york ] [SL:TO new ] ]": "wrong value for TO",
    "[IN:GO [SL:VIA from ] [SL:FROM york ] ]": "missed TO, extra VIA",
    "[IN:GO [SL:TO new york ] [SL:FROM york ] ]": "the right slots, arranged otherwise",
    None: "too long",
}


@pytest.mark.parametrize(("predicted", "words"), ANSWERS.items())
def test_a_mistake_in_words(predicted, words):
    assert describe_mistake(judged(TEXT, RIGHT, predicted)) == words


def test_slot_scores_and_confusions_of_a_worked_example():
    found = by_label([judged(TEXT, RIGHT, predicted) for predicted in ANSWERS])
    assert found["slots"] == {
        "FROM": {"precision": 1, "recall": 4 / 6, "f1": 8 / 10, "support": 6},
        "TO": {"precision": 3 / 5, "recall": 3 / 6, "f1": 6 / 11, "support": 6},
        "VIA": {"precision": 0, "recall": 0, "f1": 0, "support": 0},
    }
    assert [tuple(pair.values()) for pair in found["confusions"]] == [
        ("intent", "GO", "FLY", 1),
        ("slot", "FROM", "TO", 1),
    ]


def test_a_slot_is_found_only_once():
    row = judged("a a", "[IN:A [SL:X a ] ]", "[IN:A [SL:X a ] [SL:X a ] ]")
    assert judged_slots(row.example, row.tree) == [True, False]


@pytest.mark.parametrize("seed", range(3))
def test_intent_scores_equal_scikit_learns(seed):
    generator = random.Random(seed)
    right, predicted = generator.choices("abcd", k=60), generator.choices("abce", k=60)
    rows = [judged("x", f"[IN:{a} ]", f"[IN:{b} ]") for a, b in zip(right, predicted, strict=True)]
    found = by_label(rows)
    expected = precision_recall_fscore_support(right, predicted, zero_division=0)
    for own, values in zip(found["intents"].values(), zip(*expected, strict=True), strict=True):
        assert list(own.values()) == pytest.approx(values)
    counts = [pair["count"] for pair in found["confusions"]]
    assert counts == sorted(counts, reverse=True)
    assert sum(counts) == sum(not row.correct for row in rows)
