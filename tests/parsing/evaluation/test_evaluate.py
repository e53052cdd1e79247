import math
from dataclasses import replace

import numpy as np
import pytest

import loras_keras as lk
from loras_keras.parsing.evaluation.judging import judge
from loras_keras.parsing.evaluation.scores import tree_scores
from tests.helpers import example


def test_scores_of_a_worked_example():
    right = example("at 10am here", "[IN:A [SL:T 10 am ] [SL:P here ] ]")
    predictions = [
        "[IN:A [SL:T 10am ] [SL:P here ] ]",
        "[IN:A [SL:T at 10am ] [SL:P here ] ]",
        "[IN:B [SL:P here ] ]",
    ]
    trees = [example(right.utterance, tree).tree for tree in predictions] + [None]
    assert tree_scores([right] * 4, trees) == {
        "frame_accuracy": 1 / 4,
        "semantic_accuracy": 2 / 4,
        "intent_accuracy": 2 / 4,
        "slot_f1": 2 * 4 / (8 + 5),
    }


def test_steps_count_up_to_the_first_mistake(parser):
    network, tokenizer = parser.network, parser.engine.tokenizer
    right = example("water it", "[IN:WATER [SL:PLACE it ] ]").tree, *tokenizer.rows(["water it"])
    actions = network.grammar.actions(*right, tokenizer)
    assert network.judge(actions, *right) == [True] * len(actions)
    assert network.judge([actions[0], 0, *actions[2:]], *right) == [True, False]


def test_scores_agree_with_the_parses(parser):
    rows = lk.data.read("demo", "test")
    parses = parser.parse([row.utterance for row in rows])
    correct = [parse.tree == str(row.tree) for parse, row in zip(parses, rows, strict=True)]
    scores = lk.evaluate(parser)
    assert (scores["split"], scores["rows"]) == ("test", len(rows))
    assert scores["frame_accuracy"] == sum(correct) / len(rows) > 0.25
    for key, confidences in {
        "tree_ece_raw": [math.exp(parse.log_probability) for parse in parses],
        "tree_ece_calibrated": [parse.confidence for parse in parses],
    }.items():
        assert scores[key] == lk.calibration.expected_calibration_error(confidences, correct)
    right, wrong = (
        [p.confidence for p, c in zip(parses, correct, strict=True) if c == k]
        for k in (True, False)
    )
    assert scores["auroc"] == pytest.approx(
        (np.sign(np.subtract.outer(right, wrong)).mean() + 1) / 2
    )
    slots = [
        (
            slot.confidence,
            any(
                (s.name, s.start, s.end) == (slot.name, slot.start, slot.end)
                for s in row.tree.slots
            ),
        )
        for parse, row in zip(parses, rows, strict=True)
        for slot in parse.slots
    ]
    slot_ece = lk.calibration.expected_calibration_error(*zip(*slots, strict=True))
    assert scores["slot_ece"] == pytest.approx(slot_ece, abs=0.02)
    assert lk.evaluate(parser, "demo") == scores | {"scored": "the test split of demo"}


def test_refusing_an_unrelated_message_is_the_right_answer(parser):
    junk = [example(text, "[IN:out_of_scope ]") for text in ("...", "hmm")]
    scores = lk.evaluate(parser, junk)
    assert scores["answered_rightly"] == scores["intent_accuracy"] == scores["frame_accuracy"] == 1
    assert (scores["out_of_scope_refused"], scores["confusions"]) == (1, [])
    rows = [junk[0], example("water the orchard", "[IN:oos ]"), example("hmm", "[IN:WATER ]")]
    verdicts = "answered_rightly", "answered_wrongly", "fell_back"
    assert tuple(row.verdict for row in judge(parser, rows)) == verdicts
    scores = lk.evaluate(parser, rows)
    assert [scores[verdict] for verdict in verdicts] == [1 / 3] * 3


def test_the_kept_weights_are_those_of_the_best_epoch(parser):
    scores = lk.evaluate(parser, split="dev")
    assert scores["frame_accuracy"] == max(e["val_frame_accuracy"] for e in parser.card.history)
    assert "also chose the epoch" in scores["scored"]


def test_scoring_on_training_rows_is_pointed_out(parser, caplog):
    lk.evaluate(parser, [replace(row, split=None) for row in lk.data.read("demo", "train")[:3]])
    assert "trained on 3 of these 3 utterances" in caplog.text


def test_an_unseen_intent_is_wrong_and_a_long_row_is_cut(parser, caplog):
    known = example(
        "water the greenhouse for ten minutes",
        "[IN:WATER [SL:PLACE the greenhouse ] [SL:DURATION ten minutes ] ]",
    )
    long = replace(known, utterance=known.utterance + " now" * 300)
    scores = lk.evaluate(parser, [known, example(known.utterance, "[IN:NEW ]")])
    assert (scores["answered_rightly"], scores["answered_wrongly"]) == (0.5, 0.5)
    assert "The model has no intent NEW" in caplog.text
    assert scores["scored"] == "all rows of the given data"
    assert judge(parser, [long])[0].parse.error is None
    with pytest.raises(ValueError, match="has no test rows"):
        lk.evaluate(parser, [known], split="test")
