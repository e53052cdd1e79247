import pytest
from hypothesis import given
from hypothesis import strategies as st

from loras_keras.errors import InputError
from loras_keras.parsing.data.trees.tree import Tree, Words, parse_tree, signature
from tests.helpers import example

AWKWARD = "ab [\\]é.:"
names = st.text(AWKWARD, min_size=1, max_size=5)
words = st.text(AWKWARD, max_size=8).filter(str.strip).map(Words)


def intents(slots):
    return st.builds(Tree, names.map("IN:".__add__), st.lists(slots | words, max_size=3).map(tuple))


def slots(inside):
    children = st.lists(inside | words, min_size=1, max_size=2).map(tuple)
    return st.builds(Tree, names.map("SL:".__add__), children)


@given(st.recursive(intents(st.nothing()), lambda inner: intents(slots(inner)), max_leaves=4))
def test_the_text_form_reads_back(tree):
    assert signature(parse_tree(str(tree))) == signature(tree)
    assert str(parse_tree(str(tree))) == str(tree)


def test_escapes_and_loose_spacing():
    tree = parse_tree(r"[in:book\ table[sl:Größe  \[2\] a\\b c\d]]")
    assert (tree.name, tree.slots[0].name) == ("book table", "Größe")
    assert str(tree) == r"[IN:book\ table [SL:Größe \[2\] a\\b c\\d ] ]"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected a tree"),
        ("play [IN:A ]", "expected a tree"),
        ("[IN:A [SL:B x ]", "IN:A is never closed"),
        ("[IN:A ] ]", "follows the tree's closing bracket"),
        ("[SL:A x ]", r"expected '\[IN:NAME'"),
        ("[IN:A [IN:B x ] ]", r"expected '\[SL:NAME'"),
        ("[IN: x ]", r"expected '\[IN:NAME'"),
        ("[IN:A [SL:B " * 1000, "more than 32 levels"),
    ],
)
def test_malformed_trees(text, message):
    with pytest.raises(InputError, match=message):
        parse_tree(text)


@pytest.mark.parametrize(
    ("utterance", "tree", "given", "expected"),
    [
        ("wake at 10am.", "[IN:A wake at [SL:T 10 am ] . ]", None, [(8, 12)]),
        ("a a a", "[IN:A a [SL:T a ] a ]", None, [(2, 3)]),
        ("start the art show", "[IN:A [SL:T art ] ]", None, [(10, 13)]),
        ("x to x", "[IN:A [SL:F x ] [SL:T x ] ]", None, [(0, 1), (5, 6)]),
        ("x to y", "[IN:A [SL:T y ] [SL:F x ] ]", None, [(5, 6), (0, 1)]),
        ("x to x", "[IN:A [SL:T x ] ]", [(5, 6)], [(5, 6)]),
        ("start the art", "[IN:A [SL:T art ] ]", [(2, 5)], [(2, 5)]),
        ("😀 東京の天気", "[IN:A [SL:T 東京 ] ]", None, [(2, 4)]),
        (
            "to b of c",
            "[IN:A [SL:D [IN:B [SL:X b ] [SL:Y c ] ] ] ]",
            None,
            [(3, 9), (3, 4), (8, 9)],
        ),
    ],
)
def test_slots_know_their_place(utterance, tree, given, expected):
    assert [(s.start, s.end) for s in example(utterance, tree, spans=given).tree.slots] == expected


@pytest.mark.parametrize(
    ("tree", "spans", "message"),
    [
        ("[IN:A [SL:T z ] ]", None, "'z' are not in the utterance$"),
        ("[IN:A [SL:T x ] [SL:U x ] ]", None, "not in the utterance again; `spans`"),
        ("[IN:A [SL:T x ] ]", [], "1 slots but 0 spans"),
        ("[IN:A [SL:T x ] ]", [(0, 9)], "does not lie in"),
        ("[IN:A [SL:T x ] ]", [(2, 3)], "holds 'y', but the tree has 'x'"),
        ("[IN:A [SL:T x ] [SL:U x y ] ]", [(0, 1), (0, 3)], "overlaps"),
        ("[IN:A [SL:T [IN:B [SL:U y ] ] ] ]", [(0, 1), (2, 3)], "outside its parent"),
    ],
)
def test_trees_that_do_not_fit_their_utterance(tree, spans, message):
    with pytest.raises(InputError, match=message):
        example("x y", tree, spans=spans)
