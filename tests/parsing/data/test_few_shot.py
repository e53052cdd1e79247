from collections import Counter

import pytest

from loras_keras.data import read
from loras_keras.parsing.data.jsonl import to_json
from loras_keras.parsing.data.sampling import sample_per_label
from loras_keras.parsing.data.trees.canonical import in_form
from loras_keras.parsing.data.trees.tree import subtrees
from tests.helpers import example, run


@pytest.mark.parametrize(
    ("form", "tree"),
    [
        ("decoupled", "[IN:A [SL:Z [IN:B [SL:Y c ] ] ] [SL:X e ] [SL:X [IN:C ] ] ]"),
        ("canonical", "[IN:A [SL:X e ] [SL:X [IN:C ] ] [SL:Z [IN:B [SL:Y c ] ] ] ]"),
    ],
)
def test_shorter_forms_which_read_back_alike(tmp_path, form, tree):
    row = example(
        "a b c d e f", "[IN:A a [SL:Z b [IN:B [SL:Y c ] d ] ] [SL:X e ] [SL:X [IN:C f ] ] ]"
    )
    (short,) = in_form([row], form)
    assert str(short.tree) == tree
    assert in_form([short], form) == [short]
    assert in_form([row], "written") == [row]
    (tmp_path / "a.jsonl").write_text(to_json(short))
    assert to_json(*read(tmp_path / "a.jsonl")) == to_json(short)


def counts(rows, split):
    own = (row for row in rows if row.split == split)
    return Counter(label for row in own for label in {node.label for node in subtrees(row.tree)})


@pytest.mark.parametrize("seed", range(3))
def test_a_sample_has_each_label_often_enough_and_no_needless_row(seed):
    rows = read("demo")
    sample = sample_per_label(rows, 5, seed)
    assert sample == sample_per_label(rows, 5, seed) != sample_per_label(rows, 5, seed + 1)
    assert counts(sample, "test") == counts(rows, "test")
    for split in "train", "valid":
        found, whole = counts(sample, split), counts(rows, split)
        assert all(found[label] >= min(5, count) for label, count in whole.items())
        assert sum(row.split == split for row in sample) <= 5 * len(whole)


def test_convert_samples():
    printed = run("loras", "convert", "demo", "--spis", 2, "--seed", 3).stdout
    assert printed.splitlines() == [*map(to_json, sample_per_label(read("demo"), 2, 3))]
