"""Punctuation and emoji that training adds to rows."""

import random

import loras_keras as lk
from loras_keras.parsing.data.trees.tree import leaves, signature, subtrees
from loras_keras.parsing.training.stray_marks import with_stray_mark
from tests.helpers import ROOT, example


def test_a_mark_changes_no_value_and_stands_at_no_edge_of_a_slot():
    generator = random.Random(0)
    for row in lk.data.read(ROOT / "examples/reminders.csv") * 10:
        new = with_stray_mark(row, generator)
        assert signature(new.tree, words=False) == signature(row.tree, words=False)
        for leaf in leaves(new.tree):
            assert new.utterance[leaf.start : leaf.end] == leaf.text
        for old, node in list(zip(subtrees(row.tree), subtrees(new.tree), strict=True))[1:]:
            assert new.utterance[node.start] == row.utterance[old.start]
            assert new.utterance[node.end - 1] == row.utterance[old.end - 1]


def test_a_final_mark_is_replaced_unless_it_is_in_a_value_or_is_the_whole_row():
    def variants(*row):
        return {with_stray_mark(example(*row), random.Random(i)).utterance for i in range(99)}

    assert {"go home", "go home.", "go, home?"} < variants("go home?", "[IN:GO [SL:TO home ] ]")
    assert all(text.startswith("U.S.") for text in variants("U.S.", "[IN:GO [SL:TO U.S. ] ]"))
    assert all(text.startswith("??") for text in variants("??", "[IN:HELP ]"))
