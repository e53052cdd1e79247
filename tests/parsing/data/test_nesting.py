"""Slots and intents inside slots: as markup, as offsets, and written back."""

import json
import time
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loras_keras.data import read
from loras_keras.errors import InputError
from loras_keras.parsing.cli.data_commands import check
from loras_keras.parsing.data.collector import Collector
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.jsonl import to_json
from loras_keras.parsing.data.markup import marked_up, unmarked
from loras_keras.parsing.data.records import add_objects
from loras_keras.parsing.data.trees.nesting import nested_tree
from loras_keras.parsing.data.trees.tree import leaves, squeeze, subtrees
from loras_keras.parsing.training.label_check import write_rows
from tests.helpers import ROOT, example

REMINDER = "remind me to [[pay [$50](amount)](IN:pay)](task) [tomorrow](date)"


@pytest.fixture(params=["a.tsv", "a.yml"])
def write(request, tmp_path):
    """Writes examples of the intent `go`, of which the first is on line 4."""

    def write(*texts):
        head, line = ("\n\ntext\tintent\n", "{}\tgo\n")
        if request.param == "a.yml":
            head, line = "nlu:\n- intent: go\n  examples: |\n", "    - {}\n"
        (path := tmp_path / request.param).write_text(head + "".join(map(line.format, texts)))
        return path

    return write


def from_markup(text):
    utterance, spans = unmarked(text, Collector({}, has_markup=True))
    return Example(utterance, nested_tree(utterance, "go", spans))


def test_each_node_spans_what_was_marked(write):
    (row,) = read(write(REMINDER))
    assert row.utterance == "remind me to pay $50 tomorrow"
    assert [(node.label, row.utterance[node.start : node.end]) for node in subtrees(row.tree)] == [
        ("IN:go", "pay $50 tomorrow"),
        ("SL:task", "pay $50"),
        ("IN:pay", "pay $50"),
        ("SL:amount", "$50"),
        ("SL:date", "tomorrow"),
    ]
    assert marked_up(row.utterance, row.tree) == REMINDER


@pytest.mark.parametrize(
    ("text", "slots"),
    [
        ("a [[big](size) pizza](order)", "[SL:order [IN:order [SL:size big ] pizza ] ]"),
        ("[[pizza](food)](order)", "[SL:order [IN:order [SL:food pizza ] ] ]"),
        ("[to [ a ](in:x) and [b](In: y z)](s)", r"[SL:s to [IN:x a ] and [IN:y\ z b ] ]"),
        ('[[a](b) c]{"entity": "s", "role": "r"}', "[SL:s#role=r [IN:s [SL:b a ] c ] ]"),
        ('[[a][{"entity": "c"}, {"entity": "b"}]](s)', "[SL:s [IN:s [SL:b#also=c a ] ] ]"),
        ('[[a]{"entity": "IN:x"}][{"entity": "s"}]', "[SL:s [IN:x a ] ]"),
        (r"[[a\] b](c) [sic] \[](s)", r"[SL:s [IN:s [SL:c a\] b ] \[sic\] \[ ] ]"),
        (r"[a [b\]](c)", r"[SL:c a \[b\] ]"),
        ("[see [a](b) here]", "[SL:b a ]"),
        ("[one [live : 1999]](b)", r"[SL:b one \[live : 1999\] ]"),
    ],
)
def test_markup_nests(write, text, slots):
    (row,) = read(write(text))
    assert str(row.tree) == f"[IN:go {slots} ]"


def test_synonyms_are_read_at_every_level(write):
    (row,) = read(write('[[big](size:large) pie]{"entity": "order", "value": "no. 1"}'))
    assert row.lexicon.canonical("size", "big") == "large"
    assert row.lexicon.canonical("order", "big pie") == "no. 1"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[pay](IN:pay)", "the intent IN:pay at 'pay' is not inside a slot"),
        ("[[[a](IN:x)](IN:y)](s)", "the intent IN:x at 'a' is directly inside the intent IN:y"),
        ("[[a](IN:x) [b](c)](s)", "the slot s at 'a b' holds both an intent and a slot"),
        ("[[a](IN:)](s)", "the intent's name after IN: is blank"),
        ('[[a]{"entity": "IN:x", "role": "r"}](s)', "IN:x is an intent, and only slots have"),
        ("[[a](IN:x)](SL:s)", r"only an intent has a prefix; leave SL: out of \(SL:s\)"),
        ("[[pay [$5](amount)](IN:pay) now", r"unbalanced brackets: \[ is never closed in '\[\[pay"),
        ("[pay [$5](amount)](IN:pay)](task)", r"unbalanced brackets: \] closes nothing"),
        ("[[pay [$5](amount)] (IN:pay)](task)", "this looks like a mistyped slot"),
        ("[" * 17 + "a" + "](s)" * 17, "the slots and intents are nested more than 32 levels"),
    ],
)
def test_a_mistake_is_named_with_its_line(write, text, cause):
    with pytest.raises(InputError, match=rf"a\.\w+:4: {cause}"):
        read(write(text))


def test_a_mistyped_mark_in_a_plain_slot_is_text_with_a_warning(write, caplog):
    assert read(write("[[big] (size) pizza](order)"))[0].utterance == "[big] (size) pizza"
    assert "looks like a mistyped mark inside a slot" in caplog.text


@pytest.mark.parametrize(
    ("opening", "closing"),
    [("[", "](s:t)"), ("[a ", "]"), (r"[\]", ""), ("[a](b)", "]"), ("", "]")],
)
def test_hostile_markup_takes_linear_time(opening, closing):
    began = time.process_time()
    with suppress(InputError):
        from_markup(opening * 50_000 + "a" + closing * 50_000)
    assert time.process_time() - began < 5


def test_offsets_nest_and_may_not_cross(tmp_path):
    def trees(*spans):
        row = {"text": "big pizza now", "intent": "go", "entities": spans}
        (tmp_path / "a.jsonl").write_text(json.dumps(row))
        return str(read(tmp_path / "a.jsonl")[0].tree)

    assert trees([0, 3, "a"], [0, 9, "b"]) == "[IN:go [SL:b [IN:b [SL:a big ] pizza ] ] ]"
    assert trees([0, 3, "IN:a"], [0, 3, "b"]) == "[IN:go [SL:b [IN:a big ] ] ]"
    assert trees([0, 3, "b"], [0, 4, "a"]) == "[IN:go [SL:a#also=b big ] ]"
    with pytest.raises(InputError, match=r":1: the span \[4, 13\] of c overlaps .* of b"):
        trees([0, 13, "a"], [0, 9, "b"], [4, 13, "c"])


@pytest.mark.parametrize("version", ["4.0.0", "6.0.0", "7.0.0"])
@pytest.mark.parametrize(("last", "rest"), [(16, "canoes "), (9, "")])
def test_the_parts_of_a_luis_entity_are_slots_inside_it(tmp_path, version, last, rest):
    part = {"entity": "Size", "startPos": 5, "endPos": 9}
    whole = {"entity": "Vessel", "startPos": 5, "endPos": last}
    spans = [whole | {"children": [part]}] if version[0] == "7" else [whole, part]
    key, child = ("composites", "Size") if version[0] == "4" else ("entities", {"name": "Size"})
    app = {"luis_schema_version": version, key: [{"name": "Vessel", "children": [child]}]}
    app["utterances"] = [{"text": "rent small canoes", "intent": "Rent", "entities": spans}]
    (tmp_path / "app.json").write_text(json.dumps(app))
    (row,) = read(tmp_path / "app.json")
    assert str(row.tree) == f"[IN:Rent [SL:Vessel [IN:Vessel [SL:Size small ] {rest}] ] ]"


TEXT = st.lists(st.sampled_from([*"aa  東🙂(){:", r"\[", r"\]", " : "]), max_size=4).map("".join)
WORDS = TEXT.filter(str.strip)
SLOTS = ["(s)", "(t)", "(in)", '{"entity": "s", "role": "r"}', '[{"entity": "s"}, {"entity": "t"}]']
INTENTS = ["(IN:s)", "(in:a b)", '{"entity": "IN:f(x)"}']


def marks(inside, annotations):
    mark = st.tuples(inside, st.sampled_from(annotations), TEXT).map("[{0[0]}]{0[1]}{0[2]}".format)
    return st.tuples(TEXT, st.lists(mark, min_size=1, max_size=2).map("".join)).map("".join)


IN_SLOT = st.recursive(
    WORDS, lambda inner: marks(inner, SLOTS) | marks(WORDS | marks(inner, SLOTS), INTENTS)
)


@settings(max_examples=200)
@given(marks(IN_SLOT, SLOTS))
def test_markup_and_json_lines_read_back_as_the_same_tree(text):
    row, collector = from_markup(text), Collector({})
    for node in [*subtrees(row.tree)][1:]:
        held = "".join(squeeze(leaf.text) for leaf in leaves(node))
        assert held == squeeze(row.utterance[node.start : node.end])
    if row.utterance == row.utterance.strip():
        assert from_markup(marked_up(row.utterance, row.tree)) == row
    add_objects([("a:1", json.loads(to_json(row)))], collector)
    assert collector.examples == [row]


@pytest.mark.parametrize(
    "tree",
    [
        "[IN:A a [SL:X b ] ]",
        "[IN:A [SL:X c ] [SL:Y a ] ]",
        "[IN:A [SL:X [IN:B [SL:Y a ] [SL:Z c ] ] ] ]",
        "[IN:A [SL:X [IN:B ] ] ]",
    ],
)
def test_some_trees_have_no_markup(tree):
    assert marked_up("a b c", example("a b c", tree).tree) is None


def test_the_example_spreadsheet_passes_the_check_and_is_written_back(tmp_path, capsys):
    files = [str(ROOT / "examples" / name) for name in ("reminders.csv", "reminders.test.csv")]
    check(files, strict=True)
    assert "Intents inside slots: 3\n" in capsys.readouterr().out
    write_rows(rows := read(files[0]), [], tmp_path / "rows.csv")
    assert "](IN:pay)](task)" in (tmp_path / "rows.csv").read_text("utf-8")
    assert read(tmp_path / "rows.csv") == rows


def test_the_check_sees_where_a_nested_intent_lies(write, capsys):
    path = write("[to [pay](IN:x)](s)", "[[to pay](IN:x)](s)", "[[pay](IN:x)ing [a](IN:y)](s)")
    check([str(path)], as_json=True)
    report = json.loads(capsys.readouterr().out)
    assert report["nested_intents"] == {"x": 3, "y": 1}
    assert [conflict["utterance"] for conflict in report["conflicts"]] == ["to pay"]
    assert [cut["what"] for cut in report["cut_words"]] == ["x 'pay'"]
