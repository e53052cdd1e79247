import random

import pytest

import loras_keras as lk
from loras_keras.parsing.data.lexicon import Lexicon
from loras_keras.parsing.data.trees.canonical import in_form
from loras_keras.parsing.grammars import learn_grammar
from loras_keras.parsing.settings import make_settings
from loras_keras.parsing.training.augmentation import Augmentation, with_swapped_values
from loras_keras.parsing.training.batches import make_targets
from loras_keras.parsing.training.initial_network import initial_network
from tests.helpers import example


@pytest.mark.parametrize(
    "tree",
    [
        "[IN:GO [SL:TO {0} ] [SL:DAY [IN:AFTER [SL:TO {0} ] ] ] [SL:BY bus ] ]",
        "[IN:GO to [SL:TO {0} ] [SL:DAY [IN:AFTER after [SL:TO {0} ] ] ] by [SL:BY bus ] ]",
    ],
)
@pytest.mark.parametrize("value", ["rye", "milton keynes"])
def test_a_swapped_row_is_the_row_that_one_would_have_written(tree, value):
    old, new = (example(f"to {x} after {x} by bus", tree.format(x)) for x in ("new york", value))
    swapped = with_swapped_values(old, {"SL:TO": [value]}, 1, random.Random(0))
    assert (swapped.utterance, str(swapped.tree)) == (new.utterance, str(new.tree))
    assert [(s.start, s.end) for s in swapped.tree.slots] == [
        (s.start, s.end) for s in new.tree.slots
    ]
    assert with_swapped_values(old, {"SL:TO": [value]}, 0, random.Random(0)) is old


def test_an_epochs_rows_follow_from_the_seed_and_name_the_fold_of_their_values():
    rows = [example(f"go to {x}", f"[IN:GO [SL:TO {x} ] ]") for x in ["rye", "bath", "york"] * 3]
    settings = make_settings({"backbone": "tiny", "augment": 1})
    network = initial_network(rows, learn_grammar(rows), settings)
    targets = make_targets(rows, network, [0, 1, 2] * 3)
    first, second, again = (
        Augmentation(rows, targets, network, settings, Lexicon()).targets_of(epoch)
        for epoch in (0, 1, 0)
    )
    ids = [[target["ids"].tolist() for target in epoch] for epoch in (first, second, again)]
    assert ids[0] == ids[2] != ids[1]
    assert ids[0] == [targets[target["value_fold"]]["ids"].tolist() for target in first]


def test_every_swapped_demo_row_keeps_its_words_in_place():
    values = {"SL:PLACE": ["the  north bed"], "SL:DURATION": ["a bit"]}
    for row in in_form(lk.data.read("demo", "valid"), "written"):
        new = with_swapped_values(row, values, 0.7, random.Random(0))
        expected = example(new.utterance, str(new.tree))
        assert [new.utterance[s.start : s.end] for s in new.tree.slots] == [
            new.utterance[s.start : s.end] for s in expected.tree.slots
        ]


def test_a_tables_everyday_words_are_not_swapped_in():
    rows = [example(f"go to {x}", f"[IN:GO [SL:TO {x} ] ]") for x in ("rye", "bath")]
    settings = make_settings({"backbone": "tiny", "augment": 1})
    network = initial_network(rows, learn_grammar(rows), settings)
    lexicon = Lexicon(values={"TO": ["nice", "le mans"]}, everyday=["nice"])
    augmentation = Augmentation(
        rows, make_targets(rows, network, [0, 0]), network, settings, lexicon
    )
    assert augmentation.values[0]["SL:TO"] == ["rye", "bath", "le mans"]
