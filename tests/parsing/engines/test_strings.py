"""The light runtime's work on strings, against the same work in TensorFlow's ops."""

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_array_equal

from loras_keras.parsing.data.lexicon import Lexicon
from loras_keras.parsing.engines.lookups import GramCounter, ValueFinder
from loras_keras.parsing.engines.plain_tokenizer import PLAIN_TOKENIZERS
from loras_keras.parsing.networks.character_grams import CharacterGrams
from loras_keras.parsing.networks.known_values import KnownValues
from loras_keras.parsing.tokenizers.hub import tokenizer_from_hub
from tests.parsing.tokenizers.references import CORPUS, description, strings

TEXTS = [
    *strings(600),
    *(
        "O'Neil's well-known dog isn’t 'll",
        "東" * 257,
        "東" * 5000,
        "a-" * 200,
        "\u200b",
        "ΟΔΟΣ ΟΔΟΣ",
    ),
]


def readable(texts):
    return [text for text in texts if "\udcff" not in text and len(text) < 200]


@pytest.mark.parametrize("kind", PLAIN_TOKENIZERS)
@pytest.mark.parametrize(("edges", "lower"), [("names", True), ("words", False), ("tokens", True)])
def test_the_rows_are_equal(kind, edges, lower):
    plain = tokenizer_from_hub(description(kind))
    config = plain.config() | {"slot_edges": edges, "ignore_case": lower}
    config["avoided"] = [
        token for token in config["vocabulary"][5::7] if len(token) > 3 and token[0] not in "[<"
    ]
    if kind == "word_pieces":
        config |= {"lowercase": lower, "strip_accents": lower, "split_symbols": edges != "words"}
    expected, found = type(plain)(**config).rows(TEXTS), PLAIN_TOKENIZERS[kind](config).rows(TEXTS)
    for text, *rows in zip(TEXTS, expected, found, strict=True):
        assert all(map(np.array_equal, *rows)), (text[:80], rows)
    assert len({row.error for row in found}) == 6


def test_the_counts_of_n_grams_are_equal():
    grams, texts = CharacterGrams(), readable(TEXTS)
    grams.learn(CORPUS + texts[::9])
    counter = GramCounter(grams.hashes.numpy())
    expected = grams.counts(grams.find(tf.constant(texts)))
    assert_array_equal([*map(counter.counts, texts)], expected)
    assert np.sum(expected) > 10 * len(texts)


def test_the_known_values_are_equal():
    values = ["The Green house", "the", "Zürich", "ΟΔΟΣ", "İ", "東京", "water the"]
    patterns = {"code": {r"\d+(:\d\d)?": "", r"(?i)\pL{2} .": ""}}
    lexicon = Lexicon(values={"place": values}, everyday=["water the"], patterns=patterns)
    labels, texts = ["SL:place#role=to", "SL:code", "SL:other"], readable(TEXTS)[:200]
    tokenizer, finder = tokenizer_from_hub(description("word_pieces")), ValueFinder(lexicon, labels)
    expected = (
        KnownValues(lexicon, labels).look_up(tokenizer(tf.constant(texts)))["reaches"].numpy()
    )
    for text, row, reaches in zip(texts, tokenizer.rows(texts), expected, strict=True):
        assert_array_equal(finder.reaches(text, row), reaches[: len(row.ids)], text)
    assert expected.any((0, 1)).all()
