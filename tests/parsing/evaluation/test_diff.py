import copy
from dataclasses import replace

import numpy as np
import pytest

import loras_keras as lk
from loras_keras.parsing.data.lexicon import Lexicon
from loras_keras.parsing.evaluation.diff import Gate, paired_difference
from loras_keras.parsing.evaluation.judging import judge
from loras_keras.parsing.evaluation.label_scores import describe_mistake
from tests.helpers import example
from tests.parsing.evaluation.judged import judged


def answers(verdicts):
    """Each letter is a row: right or wrong, or fallen back on with a right guess or (x) a wrong."""
    trees = {"r": "[IN:A ]", "w": "[IN:B ]", "f": "[IN:A ]", "x": "[IN:B ]"}
    return [
        judged(f"row {i}", "[IN:A ]", trees[v], fallback=v in "fx") for i, v in enumerate(verdicts)
    ]


def gate(old, new, first_unseen=0, intents=("A", "B")):
    old, new = answers(old), answers(new)
    return Gate.of(old, new, [row.example for row in new[first_unseen:]], intents)


def test_each_kind_of_change_is_listed():
    comparison = gate("rrrwwwfff", "rfwrwfrwf").all_rows
    lists = comparison.fixed, comparison.broken, comparison.newly_wrong
    assert [[int(p.new.example.utterance[4:]) for p in pairs] for pairs in lists] == [
        [3, 6],
        [2, 1],
        [7],
    ]


@pytest.mark.parametrize(
    ("old", "new", "outcome"),
    [
        ("", "", "unclear"),
        ("r" * 5, "w" * 5, "unclear"),  # as the exact sign test has it
        ("r" * 6, "w" * 6, "worse"),
        ("r" * 6, "f" * 6, "worse"),
        ("w" * 6, "r" * 6, "better"),
        ("r" * 12 + "w" * 9, "w" * 12 + "r" * 9, "unclear"),
        ("x" * 9, "w" * 9, "worse"),
        ("w" * 9, "f" * 9, "better"),
        ("x" * 9 + "f" * 20, "w" * 9 + "r" * 20, "better"),
        ("x" * 20 + "f" * 9, "w" * 20 + "r" * 9, "worse"),  # as when a threshold was forgotten
    ],
)
def test_the_outcome(old, new, outcome):
    assert gate(old + "r" * 100, new + "r" * 100).outcome == outcome


@pytest.mark.parametrize(
    ("old", "new", "outcome"),
    [
        ("f" * 20, "r" * 20, "better"),
        ("f" * 23, "r" * 20 + "w" * 3, "unclear"),
        ("f" * 26, "r" * 20 + "w" * 6, "worse"),
    ],
)
def test_a_lower_threshold_does_not_hide_worse_guesses(old, new, outcome):
    assert gate(old + "r" * 100, new + "r" * 100).outcome == outcome


@pytest.mark.parametrize(
    ("intents", "chance", "lost"),
    [("BB", 0.9, ["A"]), ("B", 0.9, []), ("BB", 0.6, []), ("BBA", 0.9, [])],
)
def test_an_intent_whose_rows_all_go_surely_to_another_is_lost(intents, chance, lost):
    def rows(names):
        for row, name in zip(answers("r" * len(names)), names, strict=True):
            parse = replace(row.parse, intent=name, intents=[(name, chance)])
            yield row._replace(parse=parse, correct=name == "A")

    found = Gate.of([*rows("A" * len(intents))], [*rows(intents)], [], "AB")
    assert (found.lost_intents, found.outcome) == (lost, "worse" if lost else "unclear")


@pytest.mark.parametrize(
    ("old", "new", "altered"),
    [
        ("Bern", None, ["city"]),
        ("Bern", "Rome", ["city"]),
        ("Bern", "Bern", []),
        (None, "Bern", []),
    ],
)
def test_a_slot_that_no_longer_resolves_as_it_did_fails_the_gate(old, new, altered):
    def rows(values, lexicon=None):
        for row, value in zip(answers("rr"), values, strict=True):
            slots = [lk.Slot("city", "row", 0, 3, resolved=value)]
            parse, labelled = replace(row.parse, slots=slots), replace(row.example, lexicon=lexicon)
            yield row._replace(parse=parse, example=labelled)

    found = Gate.of([*rows(["Rome", old])], [*rows(["Rome", new])], [], "A")
    assert found.all_rows.altered_slots == altered
    assert found.outcome == ("worse" if altered else "unclear")
    assert found._replace(accepts_values=True).outcome == "unclear"
    stated = Lexicon(synonyms={"city": {"row": "Rome"}})
    with_project = Gate.of([*rows(["Rome", old])], [*rows(["Rome", new], stated)], [], "A")
    assert with_project.outcome == found.outcome  # the new synonyms cannot vouch for themselves


def test_gains_on_training_rows_neither_count_nor_hide_a_loss():
    assert gate("w" * 20 + "r" * 50, "r" * 70, first_unseen=20).outcome == "unclear"
    hidden = gate("w" * 20 + "r" * 50, "r" * 60 + "w" * 10, first_unseen=20)
    assert (hidden.all_rows.outcome, hidden.outcome) == ("unclear", "worse")
    assert gate("r" * 70, "w" * 20 + "r" * 50, first_unseen=20).outcome == "worse"


def test_a_gain_on_training_rows_alone_is_no_gain():
    assert gate("w" * 20, "r" * 20, first_unseen=20).outcome == "unclear"


def test_a_value_that_resolves_otherwise_is_listed(parser, tmp_path):
    new = copy.copy(parser)
    lexicon = Lexicon(synonyms={"PLACE": {"the greenhouse": "G1"}})
    new.card = parser.card.model_copy(update={"lexicon": lexicon})
    rows = [example("water the greenhouse for ten minutes", "[IN:WATER ]")]
    result = lk.diff(parser, new, rows)
    assert [(c["value"], c["old"], c["new"]) for c in result["changed_values"]] == [
        ("the greenhouse", None, "G1"),
        ("ten minutes", {"seconds": 600}, None),
    ]
    swapped = copy.copy(parser)
    lexicon = Lexicon(synonyms={"PLACE": {"the greenhouse": "G2"}})
    swapped.card = parser.card.model_copy(update={"lexicon": lexicon})
    for accepted, outcome in (False, "worse"), (True, "unclear"):
        result = lk.diff(new, swapped, rows, accept_values=accepted)
        assert (result["altered_slots"], result["outcome"]) == (["PLACE"], outcome)
    assert "other values for PLACE" in lk.report([new, swapped], tmp_path, rows).read_text("utf-8")


def test_a_lost_intent_fails_the_gate_on_a_single_row():
    lost = gate("rww", "www", intents=["B"])
    assert (lost.outcome, lost.lost_intents) == ("worse", ["A"])


def test_a_value_that_the_rows_state_must_be_served(parser):
    tree = "[IN:WATER [SL:PLACE the greenhouse ] [SL:DURATION ten minutes ] ]"
    row = example("water the greenhouse for ten minutes", tree)
    (found,) = judge(
        parser, [replace(row, lexicon=Lexicon(synonyms={"": {"the greenhouse": "G1"}}))]
    )
    assert (found.correct, found.verdict) == (True, "answered_wrongly")
    assert describe_mistake(found) == "PLACE is the greenhouse, and not G1"


def test_copies_of_a_row_count_once():
    old, new = (answers("r" * 50) + answers(verdict) * 20 for verdict in "rw")
    assert len(Gate.of(old, new, [], ["A"]).all_rows.pairs) == 50


@pytest.mark.parametrize(
    ("rows", "gain", "loss"), [(40, 0.05, 0.05), (200, 0.01, 0.06), (50, 0.3, 0)]
)
def test_the_interval_covers_the_true_difference(rows, gain, loss):
    chances = [loss, 1 - gain - loss, gain]
    trials = np.random.default_rng(0).choice([-1, 0, 1], (1000, rows), p=chances)
    found = [paired_difference((t <= 0).tolist(), (t >= 0).tolist()) for t in trials]
    assert [each.difference for each in found] == pytest.approx(trials.mean(1))
    assert 0.935 < np.mean([each.low <= gain - loss <= each.high for each in found]) < 0.995
