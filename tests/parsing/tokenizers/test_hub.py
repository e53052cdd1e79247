import json
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download

from loras_keras.errors import InputError
from loras_keras.parsing.tokenizers import TOKENIZERS
from loras_keras.parsing.tokenizers.hub import tokenizer_from_hub
from tests.parsing.tokenizers.references import (
    KINDS,
    SENTENCES,
    check_units,
    description,
    disagreements,
    strings,
)

SQUEEZE = {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": " "}


@pytest.mark.parametrize("kind", KINDS)
def test_the_model_chooses_the_class_even_without_a_type(kind):
    described = description(kind)
    del described["model"]["type"]
    assert TOKENIZERS.name_of(type(tokenizer_from_hub(described))) == kind


@pytest.mark.parametrize(
    ("lowercase", "strip_accents", "chinese"),
    [(True, None, True), (True, False, False), (False, True, True)],
)
def test_word_pieces_equal_the_library(lowercase, strip_accents, chinese):
    described = description("word_pieces")
    described["normalizer"].update(
        lowercase=lowercase, strip_accents=strip_accents, handle_chinese_chars=chinese
    )
    assert not disagreements(tokenizer_from_hub(described), described, strings(400))


def test_unigram_equals_the_library():
    described = description("unigram")
    assert not disagreements(tokenizer_from_hub(described), described, strings(400))


def test_unigram_may_squeeze_spaces_in_its_normaliser():
    described = description("unigram")
    steps = [described["normalizer"], SQUEEZE]
    described["normalizer"] = {"type": "Sequence", "normalizers": steps}
    described["pre_tokenizer"] = described["pre_tokenizer"]["pretokenizers"][1]
    texts = [f"  {text}   x" for text in SENTENCES]
    assert not disagreements(tokenizer_from_hub(described), described, texts)


@pytest.mark.parametrize(
    ("kind", "path", "value", "named"),
    [
        ("byte_pairs", "model.type", "WordLevel", "WordLevel"),
        ("byte_pairs", "model.dropout", 0.1, "dropout"),
        ("byte_pairs", "model.ignore_merges", True, "ignore_merges"),
        ("byte_pairs", "model.end_of_word_suffix", "</w>", "end_of_word_suffix"),
        ("byte_pairs", "model.merges", ["no such"], "damaged"),
        ("byte_pairs", "normalizer", {"type": "NFC"}, "NFC"),
        ("byte_pairs", "pre_tokenizer.use_regex", False, "use_regex"),
        ("byte_pairs", "post_processor", None, "post_processor"),
        ("byte_pairs", "post_processor.cls", ["</s>", 2], "post_processor"),
        ("word_pieces", "normalizer.clean_text", False, "clean_text"),
        ("word_pieces", "pre_tokenizer", {"type": "Whitespace"}, "Whitespace"),
        ("word_pieces", "model.unk_token", "<unk>", "unk_token"),
        ("word_pieces", "model.vocab", {"[CLS]": 1}, "unused ids"),
        ("word_pieces", "model.vocab", {"<s>": 0}, "other special tokens"),
        ("word_pieces", "added_tokens", [{"content": "covid", "special": False}], "covid"),
        ("word_pieces", "added_tokens", [{"content": "<e1>", "special": True}], "<e1>"),
        ("unigram", "model.byte_fallback", True, "byte_fallback"),
        ("unigram", "model.unk_id", None, "unknown token"),
        ("unigram", "normalizer", {"type": "NFKC"}, "NFKC"),
        ("unigram", "normalizer", SQUEEZE | {"pattern": {"String": "``"}}, "pattern"),
        ("unigram", "pre_tokenizer", {"type": "Metaspace", "replacement": "▁"}, "pre_tokenizer"),
        ("unigram", "model", None, "damaged"),
    ],
)
def test_a_setting_that_we_lack_is_named(kind, path, value, named):
    described = description(kind)
    stage, _, key = path.rpartition(".")
    (described[stage] if stage else described)[key] = value
    with pytest.raises(InputError, match=named):
        tokenizer_from_hub(described)


def downloaded(name):
    return json.loads(Path(hf_hub_download(name, "tokenizer.json")).read_text("utf-8"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "google-bert/bert-base-uncased",
        "google-bert/bert-base-cased",
        "google-bert/bert-base-multilingual-cased",
        "sentence-transformers/all-MiniLM-L6-v2",
        "FacebookAI/xlm-roberta-base",
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    ],
)
def test_real_tokenizers_equal_the_library(name):
    tokenizer, texts = tokenizer_from_hub(described := downloaded(name)), strings(3000)
    assert not disagreements(tokenizer, described, texts)
    check_units(tokenizer.adapted([], [], slot_edges="tokens", lowercase=False), texts)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["FacebookAI/roberta-base", "facebook/bart-base"])
def test_real_byte_pairs_equal_the_library_on_capitalised_words(name):
    tokenizer = tokenizer_from_hub(described := downloaded(name))
    described["pre_tokenizer"]["add_prefix_space"] = True
    assert not disagreements(tokenizer, described, ["Zürich's MP3 At 10:30?", "Привет 서울에 🙂"])
    check_units(tokenizer.adapted([], [], slot_edges="tokens", lowercase=False), strings(3000))
