import random
import unicodedata

import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st

import loras_keras as lk
from loras_keras.parsing.tokenizers.byte_pairs import BytePairs

TEXTS = [row.utterance for row in lk.data.read("demo", "train")]


@pytest.fixture(scope="module")
def tokenizer():
    return BytePairs.learn([*TEXTS, *["aaaa aaa éé 東京"] * 5], 500)


def words_of(tokenizer, text):
    (row,) = tokenizer.rows([text])
    spans = dict.fromkeys(zip(row.starts[1:-1], row.ends[1:-1], strict=True))
    return [text[start:end] for start, end in spans]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("at 10am a.m.?", ["at", "10", "am", "a", ".", "m", ".", "?"]),
        (" it's\t'sunny'  ", ["it", "'s", "'", "sunny", "'"]),
        ("東京のweather", ["東", "京", "の", "weather"]),
        ("cafe\u0301 हिन्दी😀😀", ["cafe\u0301", "हिन्दी", "😀", "😀"]),
        ("a\0b\u00a0c\n", ["a", "b", "c"]),
    ],
)
def test_words_and_their_offsets(tokenizer, text, words):
    assert words_of(tokenizer, text) == words


def test_merges_equal_those_of_the_tokenizers_library(tokenizer):
    vocabulary = {token: i for i, token in enumerate(tokenizer.vocabulary)}
    merges = [tuple(merge.split(" ")) for merge in tokenizer.merges]
    library = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, merges))
    library.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=True)
    generator = random.Random(0)
    noise = [
        "".join(generator.choices("aaaeéthrs", k=generator.randint(1, 30))) for _ in range(300)
    ]
    texts = TEXTS[:200] + noise

    def plain(word):
        spellings = [word, word.capitalize()] if word[0].isascii() else [word]
        return min((library.encode(spelling).ids for spelling in spellings), key=len)

    expected = [[token for word in text.split() for token in plain(word)] for text in texts]
    assert [row.ids[1:-1].tolist() for row in tokenizer.rows(texts)] == expected


@given(st.lists(st.text(max_size=20), min_size=1, max_size=4))
def test_every_visible_character_is_in_one_word_whatever_the_batch(tokenizer, texts):
    for text, row in zip(texts, tokenizer.rows(texts), strict=True):
        visible = [c for c in text if not c.isspace() and unicodedata.category(c) != "Cc"]
        assert list("".join(words_of(tokenizer, text))) == visible
        assert row.ids.tolist() == tokenizer.rows([text])[0].ids.tolist()


def test_a_name_in_lower_case_is_read_as_the_vocabulary_knows_it():
    tokenizer = BytePairs.learn(["the The Nevada"] * 2, 500)
    (row,) = tokenizer.rows(["the nevada"])
    assert [tokenizer.vocabulary[i] for i in row.ids[1:-1]] == ["Ġthe", "ĠNevada"]


def test_typed_control_tokens_stay_text(tokenizer):
    ids = tokenizer.rows(["<s> </s> <pad>"])[0].ids
    assert not {tokenizer.start_id, tokenizer.end_id, tokenizer.pad_id} & set(ids[1:-1])


def test_limits_fail_only_their_own_row(tokenizer):
    cases = {
        "the " * 256: "",
        "a" * 256: "",
        "the " * 257: "the utterance is longer than 256 tokens",
        "qzq " * 200: "the utterance is longer than 256 tokens",
        "a" * 257: "a word is longer than 256 bytes",
        "a " * 10**6: "the utterance is longer than 65536 bytes",
        " \t": "the utterance is blank",
        "": "the utterance is blank",
        "bad \udcff": "the utterance is not valid UTF-8",
    }
    assert [row.error for row in tokenizer.rows(list(cases))] == list(cases.values())


def test_learning_is_repeatable():
    assert BytePairs.learn(TEXTS, 400).merges == BytePairs.learn(TEXTS, 400).merges
