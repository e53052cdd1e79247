import pytest
import tensorflow as tf

from loras_keras.parsing.tokenizers.unigram import Unigram
from tests.parsing.tokenizers.references import CORPUS, units_of


@pytest.fixture(scope="module")
def tokenizer():
    return Unigram.learn(CORPUS, 400)


def test_it_learns_words_and_spells_the_rest(tokenizer):
    (row,) = tokenizer.rows(["the eht ☃☃"])
    pieces = ["▁the", "▁", "e", "h", "t", "▁", "<unk>"]
    assert [tokenizer.vocabulary[i] for i in row.ids[1:-1]] == pieces
    assert units_of(tokenizer, " the  eht ☃☃") == ["the", "eht", "☃☃"]
    assert tokenizer.size <= 400
    assert tokenizer.config() == Unigram.learn(CORPUS, 400).config()


def test_limits_fail_only_their_own_row(tokenizer):
    cases = {
        "the " * 256: "",
        "the " * 257: "the utterance is longer than 256 tokens",
        "天" * 300: "the utterance is longer than 256 tokens",
        "天" * 20_000: "the utterance is longer than 256 tokens",
        "a" * 257: "a word is longer than 256 bytes",
        "\0": "the utterance is blank",
    }
    assert [row.error for row in tokenizer.rows(list(cases))] == list(cases.values())


def test_it_survives_a_saved_model(tokenizer, tmp_path):
    module, texts = tf.Module(), tf.constant(["今日の 天気", ""])
    module.ids = tf.function(lambda x: tokenizer(x).ids, [tf.TensorSpec([None], tf.string)])
    tf.saved_model.save(module, str(tmp_path))
    loaded = tf.saved_model.load(str(tmp_path))
    assert loaded.ids(texts).numpy().tolist() == tokenizer(texts).ids.numpy().tolist()
