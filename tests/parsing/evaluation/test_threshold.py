import contextlib
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import beta

import loras_keras as lk
from loras_keras.errors import InputError
from loras_keras.parsing.evaluation.rows import distinct, unseen
from loras_keras.parsing.evaluation.threshold import safe_threshold
from tests.helpers import copy_model

STRAYS = ["who won the cup", "tell me a joke", "zzz", "what is love"]


@pytest.fixture(scope="module")
def own_parser(model_folder, tmp_path_factory):
    return lk.Parser.load(copy_model(model_folder, tmp_path_factory.mktemp("own") / "model"))


@pytest.mark.parametrize(("rows", "level"), [(150, 0.9), (1000, 0.9), (1000, 0.5)])
def test_the_precision_holds_on_new_rows_at_the_stated_level(rows, level):
    """A row is right with the chance of its confidence, so the true precision is known."""
    generator, precisions = np.random.default_rng(0), []
    for _ in range(200):
        confidences = generator.uniform(size=rows) ** 0.2
        with contextlib.suppress(InputError):
            limit = safe_threshold(confidences, generator.random(rows) < confidences, 0.9, level)
            precisions.append(5 / 6 * (1 - limit**6) / (1 - limit**5))
    assert len(precisions) > 100
    assert np.sum(np.array(precisions) < 0.9) / 200 <= 1 - level
    assert np.median(precisions) < 0.97  # nor does it refuse far more than it must


def test_too_few_rows_say_what_they_can_show():
    confidences, correct = np.linspace(0.5, 1, 20), np.full(20, True)
    with pytest.raises(InputError, match=r"takes 45 answers .* can show 89%, answering 100%"):
        safe_threshold(confidences, correct, 0.95, 0.9)
    assert 0.89**20 < 0.1 < 0.9**20
    assert safe_threshold(confidences, correct, 0.89, 0.9) == pytest.approx(0.499)
    with pytest.raises(InputError, match="no precision at all"):
        safe_threshold(0 * confidences, correct, 0.95, 0.9)


def test_a_precision_that_would_refuse_most_right_answers_is_not_advised():
    confidences, correct = np.linspace(1, 0.5, 35), ~np.isin(np.arange(35), [15, 17, 19, 30])
    with pytest.raises(InputError, match=r"can show 85%, answering 43%.* put --value 0.5"):
        safe_threshold(confidences, correct, 0.9, 0.9)


def test_the_threshold_is_stored_and_does_what_was_reported(own_parser):
    valid = lk.data.read("demo", "valid")[:150]
    found = lk.choose_threshold(own_parser, valid, precision=0.75, out_of_scope=STRAYS)
    parser, rows = (
        lk.Parser.load(own_parser.folder),
        distinct(unseen(own_parser, valid)),
    )
    assert parser.threshold == own_parser.threshold == found["threshold"]
    parses = parser.parse([row.utterance for row in rows])
    right = [p.tree == str(r.tree) for p, r in zip(parses, rows, strict=True) if not p.fallback]
    strays = sum(not parse.fallback for parse in parser.parse(STRAYS))
    assert 0 < found["answered"] == len(right) / len(rows) < 1
    assert found["precision"] == sum(right) / (len(right) + strays) >= 0.75
    assert found["out_of_scope_refused"] == 1 - strays / 4
    wrong = len(right) + strays - sum(right)
    by_hand = lk.choose_threshold(own_parser, valid, value=parser.threshold, out_of_scope=STRAYS)
    assert by_hand["lower_bound"] == pytest.approx(beta.ppf(0.1, sum(right), wrong + 1))
    assert by_hand["lower_bound"] >= found["lower_bound"] == 0.75
    scores = lk.evaluate(own_parser, rows)
    assert (scores["answered"], scores["answered_accuracy"]) == (found["answered"], np.mean(right))

    assert lk.choose_threshold(own_parser, valid, value=0)["answered"] == 1
    assert not own_parser.parse(["..."])[0].fallback
    lk.choose_threshold(own_parser, valid, precision=0)
    assert own_parser.parse(["..."])[0].fallback
    assert lk.Parser.load(own_parser.folder).threshold is None


@pytest.mark.parametrize("split", [None, "valid"])
def test_training_rows_and_copies_are_no_evidence(own_parser, split):
    new = distinct(unseen(own_parser, lk.data.read("demo", "valid")))[:20]
    rows = [replace(row, split=split) for row in lk.data.read("demo", "train")[:50] + new * 5]
    with pytest.raises(InputError, match="these 20 rows cannot show 95% precision"):
        lk.choose_threshold(own_parser, rows)


def test_the_stored_threshold_has_no_say_in_the_next(own_parser):
    rows, other = lk.data.read("demo", "valid")[:100], lk.data.Tree("IN:out_of_scope")
    rows[::8] = [replace(row, tree=other) for row in rows[::8]]
    results = []
    for stored in 0, 1:
        own_parser.set_threshold(stored)
        results.append(lk.choose_threshold(own_parser, rows, precision=0.4))
    assert [result.pop("replaced") for result in results] == [0, 1]
    assert results[0] == results[1]


def test_a_threshold_that_cannot_be_chosen_leaves_the_model_alone(own_parser):
    card = own_parser.folder / "parser.json"
    before, valid = card.read_text(), lk.data.read("demo", "valid")[:5]
    wrong = [replace(row, tree=lk.data.Tree("IN:OTHER")) for row in valid]
    for data, precision, message in [
        (None, 95, "a fraction under 1"),
        (wrong, 0.9, "cannot show 90% precision with 90% certainty.* no precision at all"),
        (lk.data.read("demo", "test"), 0.9, "--split test"),
    ]:
        with pytest.raises(InputError, match=message):
            lk.choose_threshold(own_parser, data, precision=precision)
    assert card.read_text() == before
    card.write_text(before.replace('"seed": 0', '"seed": 1'))
    with pytest.raises(InputError, match="holds another model by now"):
        lk.choose_threshold(own_parser, precision=0)
    card.write_text(before)
