from collections import Counter
from dataclasses import replace

import pytest

from loras_keras.errors import InputError
from loras_keras.parsing.data.holdout import digest, hold_out, with_splits, without_repeats
from tests.helpers import example


def with_validation(rows, *arguments):
    return hold_out(with_splits(rows), *arguments)


def rows_of(intent, count):
    return [example(f"{intent} {i}", f"[IN:{intent} ]") for i in range(count)]


@pytest.mark.parametrize("seed", range(5))
def test_the_hold_out_is_stratified_and_keeps_duplicates_and_rare_labels(seed):
    twins = [example(row.utterance.upper(), str(row.tree)) for row in rows_of("b", 20)]
    rare_slots = [example(f"c {i}", f"[IN:c [SL:only{i} {i} ] ]") for i in range(5)]
    rows = rows_of("a", 50) + rows_of("b", 20) + twins + rare_slots + rows_of("rare", 2)
    split = with_validation(rows, 0.1, seed)
    assert [row.tree for row in split] == [row.tree for row in rows]
    assert Counter(row.tree.name for row in split if row.split == "valid") == {"a": 5, "b": 4}
    assert [row.split for row in split[50:70]] == [row.split for row in split[70:90]]
    assert split == with_validation(rows, 0.1, seed) != with_validation(rows, 0.1, seed + 1)


def test_rows_that_an_earlier_model_trained_on_are_not_held_out():
    old = rows_of("b", 30)
    before = with_validation(old, 0.1, 0)
    trained_on = {digest(row.utterance.upper()) for row in before if row.split == "train"}
    after = with_validation(rows_of("a", 20) + old, 0.1, 0, trained_on)
    assert after[20:] == before
    assert sum(row.split == "valid" for row in after[:20]) == 2
    with pytest.raises(InputError, match="too few rows that the earlier model has not trained on"):
        with_validation(old, 0.1, 0, {digest(row.utterance) for row in old})


def test_a_given_validation_split_is_left_alone():
    rows = [*rows_of("a", 9), example("x", "[IN:a ]", "valid"), example("y", "[IN:a ]", "test")]
    assert [row.split for row in with_validation(rows, 0.5, 0)] == ["train"] * 9 + ["valid", "test"]


def test_data_that_cannot_be_split():
    with pytest.raises(InputError, match="too few rows"):
        with_validation(rows_of("a", 2), 0.1, 0)
    with pytest.raises(InputError, match="no training rows, only test"):
        with_validation([example("x", "[IN:a ]", "test")], 0.1, 0)


def test_rows_without_a_split_beside_training_rows_are_named(caplog):
    stray = replace(example("x", "[IN:a ]"), origin="testset.csv:2")
    with_validation([stray, *(replace(row, split="train") for row in rows_of("a", 5))], 0.1, 0)
    assert "count as training rows: in testset.csv" in caplog.text


def test_an_intent_that_a_file_name_kept_from_training_is_named(caplog):
    drive = replace(example("x", "[IN:drive ]", "test"), origin="test_drive.csv:2")
    with_validation([drive, *rows_of("a", 5)], 0.1, 0)
    assert "without training rows: drive (test, test_drive.csv:2)" in caplog.text


def test_validation_rows_that_repeat_a_training_row_are_left_out():
    splits = {"a b": "train", "A  b": "valid", "c": "valid", "d": "valid", "a b ": "test"}
    rows = [example(text, "[IN:a ]", split) for text, split in splits.items()]
    assert without_repeats(rows, {digest("d")}) == [rows[0], rows[2], rows[4]]
