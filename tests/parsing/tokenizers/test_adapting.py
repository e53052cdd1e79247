import json
import re
from functools import cache

import pytest
import tensorflow as tf

from loras_keras.errors import InputError
from loras_keras.parsing.tokenizers.byte_pairs import BytePairs
from loras_keras.parsing.tokenizers.hub import tokenizer_from_hub
from loras_keras.parsing.tokenizers.unigram import Unigram
from tests.parsing.tokenizers.references import (
    KINDS,
    SPECIAL,
    check_units,
    description,
    strings,
    units_of,
)

MARKED = ["[서울]에 가자", "[今日]の 天気", "play [mp]3 at [5]pm", "bad \udcff[a]b", "a[]b"]
MARKED += ["[서울]에 가", "[서울]에"]


def adapt(tokenizer, marked, slot_edges=None, lowercase=False):
    texts = [re.sub(r"[][]", "", text) for text in marked]
    spans = [
        [(m.start() - 2 * i, m.end() - 2 * i - 2) for i, m in enumerate(re.finditer(r"\[.*?]", t))]
        for t in marked
    ]
    return tokenizer.adapted(texts, spans, slot_edges=slot_edges, lowercase=lowercase)


@cache
def fresh(kind):
    return tokenizer_from_hub(description(kind))


@cache
def adapted(kind):
    """Goes through JSON, as a stored tokenizer does."""
    config = adapt(fresh(kind), MARKED, lowercase=True).config()
    return type(fresh(kind))(**json.loads(json.dumps(config)))


@pytest.mark.parametrize("kind", KINDS)
def test_slots_inside_tokens_become_reachable(kind):
    tokenizer = adapted(kind)
    assert (tokenizer.slot_edges, bool(tokenizer.avoided)) == ("tokens", True)
    rows = tokenizer.rows(["서울에 가자", "今日の 天気", "play mp3 at 5pm"])
    for row, edges in zip(rows, [{2}, {2}, {7, 13}], strict=True):
        assert edges <= set(row.starts) & set(row.ends)


@pytest.mark.parametrize("kind", KINDS)
def test_units_cover_any_text_whatever_the_batch(kind):
    tokenizer, texts = adapted(kind), [*strings(300), "\0", "\u200b", "\0 a \0 b\0"]
    check_units(tokenizer, texts)
    for text, row in list(zip(texts, tokenizer.rows(texts), strict=True))[::10]:
        assert str(tokenizer.rows([text])) == str([row])
    assert tokenizer(tf.constant([], tf.string)).ids.shape == (0, 2)


@pytest.mark.parametrize("kind", KINDS)
def test_capitals_change_nothing(kind):
    texts = [
        "pay bob's izmir οδος жук é",
        "PAY BOB'S İZMİR ΟΔΟΣ ЖУК É",
        "Pay Bob's İzmir Οδος Жук É",
    ]
    assert len({str(row) for row in adapted(kind).rows(texts)}) == 1


@pytest.mark.parametrize("kind", KINDS)
def test_the_graph_has_no_state_and_no_foreign_op(kind):
    graph = adapted(kind).__call__.get_concrete_function().graph.as_graph_def()
    nodes = [*graph.node, *(node for f in graph.library.function for node in f.node_def)]
    assert not [node.op for node in nodes if re.search("Table|Var|Py|>", node.op)]


def test_names_keep_their_punctuation():
    tokenizer = adapt(BytePairs.learn(["a"], 300), ["call [O'Neil]'s [AT&T]."])
    assert tokenizer.slot_edges == "names"
    text = "O'Neil's AT&T, e-bike St.Louis BOB'S Al’s I'd've 10:30 a-1 'x' 東-京"
    units = "O'Neil 's AT&T , e-bike St.Louis BOB 'S Al ’s I 'd 've 10 : 30 a - 1 ' x ' 東 - 京"
    assert units_of(tokenizer, text) == units.split()
    check_units(tokenizer, strings(200))


def test_units_never_become_coarser_and_legacy_starts_again():
    words = adapt(fresh("byte_pairs"), [f"[{city}]-london" for city in ("paris", "rome", "oslo")])
    assert (words.slot_edges, adapt(words, [], "names").slot_edges) == ("words", "words")
    again = adapt(adapted("byte_pairs"), [])
    assert (again.slot_edges, again.avoided) == ("tokens", adapted("byte_pairs").avoided)
    legacy = adapt(again, MARKED, "legacy", lowercase=True)
    assert set(legacy.config()) == {"vocabulary", "merges"}
    assert adapt(legacy, []).slot_edges == "words"
    with pytest.raises(InputError, match="slot_edges 'letters'"):
        adapt(words, [], "letters")


@pytest.mark.parametrize(
    ("plain", "glued", "hyphens", "level"),
    [
        (0, 2, 0, "names"),
        (0, 3, 0, "tokens"),
        (97, 3, 0, "names"),
        (90, 10, 0, "tokens"),
        (94, 3, 3, "words"),
        (997, 0, 3, "names"),
    ],
)
def test_a_few_odd_rows_never_change_how_all_text_is_cut(plain, glued, hyphens, level):
    kinds = {"to [spain]": plain, "to [spain][spain]": glued, "[paris]-[rome]": hyphens}
    marked = [f"{text} {i}" for text, count in kinds.items() for i in range(count)]
    assert adapt(fresh("byte_pairs"), marked).slot_edges == level


@pytest.mark.parametrize("kind", KINDS)
def test_a_text_is_cut_after_the_last_word_that_fits(kind):
    tokenizer, long = adapted(kind), ["pay bob " * 200, "東京" * 999, "x" * 999, "é " * 40_000]
    *cut, short, blank = tokenizer.within_limits([*long, "pay bob ", " "])
    assert (short, blank) == ("pay bob ", " ")
    assert all(map(str.startswith, long, cut))
    assert not any(row.error for row in tokenizer.rows(cut))
    assert cut[0].endswith(("pay", "bob"))
    assert tokenizer.rows([long[0][: len(cut[0]) + 4]])[0].error


def test_a_given_level_avoids_no_token_for_an_edge_that_it_bars():
    assert adapt(fresh("byte_pairs"), ["[pl]ay"], "words").avoided == []


def test_a_particle_is_cut_off_unseen_words_but_a_plural_is_not():
    wholes = ["▁가에", "▁나에", "▁다에", "▁라에", "▁에", "▁as", "▁bs", "▁cs", "▁ds", "▁xy"]
    tokens = [*SPECIAL, *wholes, *"▁가나다라에abcdsx"]
    marked = ["[가]에 [나]에 [다]에", "[a]s [b]s", "[c]s [x]y"]
    tokenizer = adapt(Unigram(tokens, [-1.0] * len(tokens), slot_edges=None), marked)
    # Without a token for y, xy has to stay whole.
    assert set(wholes) - set(tokenizer.avoided) == {"▁에", "▁ds", "▁xy"}
