import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import beta

import loras_keras as lk
from loras_keras.errors import InputError
from loras_keras.parsing.evaluation.rows import unseen
from loras_keras.parsing.evaluation.threshold import lowest_threshold, rows_to_tell
from loras_keras.parsing.parser import model_of

STRAYS = ["who won the cup", "tell me a joke", "zzz", "what is love"]


@pytest.fixture(scope="module")
def own_parser(model_folder, tmp_path_factory):
    return lk.Parser.load(shutil.copytree(model_folder, tmp_path_factory.mktemp("own") / "model"))


@given(
    st.lists(st.tuples(st.integers(1, 20), st.booleans()), min_size=1, max_size=30),
    st.sampled_from([0.5, 0.75, 0.9]),
)
def test_it_answers_as_many_right_rows_as_the_precision_allows(rows, wanted):
    confidences, correct = np.array([c / 20 for c, _ in rows]), np.array([r for _, r in rows])
    reaching = [
        level for level in confidences[correct] if correct[confidences >= level].mean() >= wanted
    ]
    if reaching:
        assert 0 < min(reaching) - lowest_threshold(confidences, correct, wanted) < 0.002
    else:
        with pytest.raises(InputError, match="no threshold reaches"):
            lowest_threshold(confidences, correct, wanted)


def test_how_many_rows_can_tell():
    assert (rows_to_tell(0.95), rows_to_tell(0.99)) == (59, 299)
    assert 0.95**59 < 0.05 < 0.95**58


def test_the_threshold_is_stored_and_does_what_was_reported(own_parser):
    found = lk.choose_threshold(own_parser, precision=0.75, out_of_scope=STRAYS)
    parser, rows = (
        lk.Parser.load(model_of(own_parser).folder),
        unseen(own_parser, lk.data.read("demo", "valid")),
    )
    assert parser.threshold == own_parser.threshold == found["threshold"]
    parses = parser.parse([row.utterance for row in rows])
    right = [p.tree == str(r.tree) for p, r in zip(parses, rows, strict=True) if not p.fallback]
    strays = sum(not parse.fallback for parse in parser.parse(STRAYS))
    assert 0 < found["answered"] == len(right) / len(rows) < 1
    assert found["precision"] == sum(right) / (len(right) + strays) >= 0.75
    assert found["out_of_scope_refused"] == 1 - strays / 4
    wrong = len(right) + strays - sum(right)
    assert found["lower_bound"] == pytest.approx(beta.ppf(0.05, sum(right), wrong + 1))
    assert found["enough_rows"]
    scores = lk.evaluate(own_parser, rows)
    assert (scores["answered"], scores["answered_accuracy"]) == (found["answered"], np.mean(right))

    assert lk.choose_threshold(own_parser, precision=0)["answered"] == 1
    assert lk.Parser.load(model_of(own_parser).folder).threshold is None


@pytest.mark.parametrize("split", [None, "valid"])
def test_few_rows_are_said_to_be_few_and_training_rows_do_not_count(own_parser, caplog, split):
    rows = lk.data.read("demo", "train")[:5] + lk.data.read("demo", "valid")[:20]
    found = lk.choose_threshold(own_parser, [replace(row, split=split) for row in rows])
    assert found["rows"] <= 20
    assert "were trained on" in found["scored"]
    assert not found["enough_rows"]
    assert "Too few rows to tell" in caplog.text


def test_a_threshold_that_cannot_be_chosen_leaves_the_model_alone(own_parser):
    card = model_of(own_parser).folder / "parser.json"
    before, valid = card.read_text(), lk.data.read("demo", "valid")[:5]
    wrong = [replace(row, tree=lk.data.Tree("IN:OTHER")) for row in valid]
    for data, precision, message in [
        (None, 95, "a fraction under 1"),
        (wrong, 0.9, "no threshold reaches 90.0% .* too few to tell; the best is 0.0%"),
        (lk.data.read("demo", "test"), 0.9, "--split test"),
    ]:
        with pytest.raises(InputError, match=message):
            lk.choose_threshold(own_parser, data, precision=precision)
    assert card.read_text() == before
    card.write_text(before.replace('"seed": 0', '"seed": 1'))
    with pytest.raises(InputError, match="holds another model by now"):
        lk.choose_threshold(own_parser, precision=0)
    card.write_text(before)
