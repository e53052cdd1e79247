"""A folder that `transformers` has saved gives its outputs, or is refused with the reason."""

import json
import pickle

import keras
import keras_nlp
import ml_dtypes
import numpy as np
import pytest
import tokenizers
from numpy.testing import assert_allclose, assert_array_equal

from loras_keras import InputError
from loras_keras.parsing.backbones import FAMILIES
from loras_keras.parsing.backbones.files import Files
from loras_keras.parsing.backbones.loading import is_pretrained, load_backbone, preset_of
from loras_keras.parsing.backbones.tokenizer_files import describe_tokenizer
from tests.parsing.backbones import checkpoints
from tests.parsing.backbones.checkpoints import (
    PIECES,
    expected_states,
    our_states,
    save,
    write,
    write_json,
)

WORDS = "embeddings.word_embeddings.weight"
UNEVEN = {"decoder_layers": 2, "decoder_attention_heads": 4, "decoder_ffn_dim": 6}


def load(folder):
    return load_backbone(str(folder), [])


def assert_matches(folder, config, weights):
    backbone = load(folder)
    assert_allclose(our_states(backbone), expected_states(config, weights), atol=1e-5)
    return backbone


def weights_of(backbone):
    stacks = [backbone.encoder(), *([backbone.decoder()] if backbone.has_decoder else [])]
    return [*backbone.model.token_embedding.weights, *(w for s in stacks for w in s.weights)]


@pytest.mark.parametrize(
    ("model_type", "settings"),
    [
        ("bert", {"num_hidden_layers": 2, "layer_norm_eps": 0.1, "type_vocab_size": 3}),
        ("roberta", {"layer_norm_eps": 0.1, "type_vocab_size": 1}),
        ("xlm-roberta", {}),
        ("bart", {}),
        ("bart", UNEVEN),
    ],
)
def test_a_checkpoint_gives_its_outputs_and_its_sizes_rebuild_it(tmp_path, model_type, settings):
    loaded = assert_matches(tmp_path, *write(tmp_path, model_type, **settings))
    family = FAMILIES[model_type.replace("-", "_")]
    assert (type(loaded), loaded.revision) == (family, None)
    again = family.untrained(json.loads(json.dumps(loaded.sizes)), loaded.tokenizer)
    assert again.sizes == loaded.sizes
    assert not np.any(again.model.token_embedding.embeddings)
    for ours, theirs in zip(weights_of(again), weights_of(loaded), strict=True):
        ours.assign(theirs)
    assert_array_equal(our_states(again), our_states(loaded))


def test_a_prefix_old_names_a_head_half_precision_and_shards_are_all_read(tmp_path, monkeypatch):
    config, weights = write(folder := tmp_path / "mine", "bert")
    (folder / "model.safetensors").unlink()
    shards = {"a.safetensors": {"cls.predictions.bias": np.zeros(3)}, "b.safetensors": {}}
    for index, name in enumerate(weights):
        weights[name] = weights[name].astype([np.float16, ml_dtypes.bfloat16][index % 2])
        old = name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")
        shards[[*shards][index % 2]][f"bert.{old}"] = weights[name]
    for name, shard in shards.items():
        save(folder, shard, name)
    places = {key: name for name, shard in shards.items() for key in shard}
    write_json(folder / "model.safetensors.index.json", {"weight_map": places})
    monkeypatch.setenv("HOME", str(tmp_path))
    assert_matches("~/mine", config, weights)
    (folder / "b.safetensors").unlink()
    with pytest.raises(InputError, match=r"it has no b\.safetensors"):
        load(folder)


def test_barts_embedding_may_have_any_of_its_tied_names(tmp_path):
    config, weights = write(tmp_path, "bart")
    stored = {f"model.{name}": value for name, value in weights.items()}
    stored["model.decoder.embed_tokens.weight"] = shared = stored.pop("model.shared.weight")
    save(tmp_path, stored)
    assert_matches(tmp_path, config, weights)
    save(tmp_path, stored | {"model.encoder.embed_tokens.weight": shared + 1})
    with pytest.raises(InputError, match="tie_word_embeddings"):
        load(tmp_path)


@pytest.mark.parametrize(
    ("model_type", "key", "value"),
    [
        ("bert", "model_type", "mpnet"),
        ("bert", "model_type", None),
        ("bert", "hidden_act", "relu"),
        ("bert", "position_embedding_type", "relative_key"),
        ("bert", "is_decoder", True),
        ("bert", "auto_map", {"AutoModel": "mine.Model"}),
        ("bert", "quantization_config", {"bits": 4}),
        ("bert", "max_position_embeddings", 128),
        ("bert", "num_attention_heads", 3),
        ("bert", "num_hidden_layers", "2"),
        ("bert", "type_vocab_size", 0),
        ("bert", "vocab_size", 5),
        ("bert", "tokenizer_class", "BertJapaneseTokenizer"),
        ("roberta", "hidden_act", "gelu_new"),
        ("roberta", "max_position_embeddings", 259),
        ("roberta", "pad_token_id", 0),
        ("bart", "activation_function", "relu"),
        ("bart", "scale_embedding", True),
        ("bart", "tie_word_embeddings", False),
    ],
)
def test_a_setting_that_we_lack_is_named(tmp_path, model_type, key, value):
    config, _ = write(tmp_path, model_type)
    write_json(tmp_path / "config.json", config | {key: value})
    with pytest.raises(InputError, match=f": .*{key}"):
        load(tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda w: {}, f"lacks the weight {WORDS}"),
        (lambda w: {WORDS: w.T.copy()}, r"shape \(8, 300\), where config.json gives \(300, 8\)"),
        (lambda w: {WORDS: w.astype(np.int8)}, "the type I8"),
        (lambda w: {WORDS: w * np.nan}, "not finite"),
        (lambda w: {WORDS: w, f"bert.{WORDS}": w + 1}, "twice"),
    ],
)
def test_a_bad_weight_is_named(tmp_path, change, message):
    _, weights = write(tmp_path, "bert")
    changed = change(weights.pop(WORDS))
    save(tmp_path, weights | changed)
    with pytest.raises(InputError, match=message):
        load(tmp_path)


@pytest.mark.parametrize(
    ("model_type", "name", "if_damaged", "if_missing"),
    [
        ("bert", "config.json", "not a JSON object", "no config.json"),
        ("bert", "model.safetensors", "is damaged", "pytorch_model.bin is never.*save_pretrained"),
        ("bert", "vocab.txt", r"vocabulary lacks \[SEP\]", "no vocab.txt"),
        ("bart", "vocab.json", "tokenizer files are damaged", "no vocab.json"),
        ("xlm-roberta", "tokenizer.json", "not a JSON object", "no tokenizer.json.*save_pretrain"),
    ],
)
def test_a_damaged_or_missing_file_is_named(tmp_path, model_type, name, if_damaged, if_missing):
    write(tmp_path, model_type)
    (tmp_path / "pytorch_model.bin").write_bytes(pickle.dumps({}))
    (tmp_path / name).write_text("[cut off")
    with pytest.raises(InputError, match=if_damaged):
        load(tmp_path)
    (tmp_path / name).unlink()
    with pytest.raises(InputError, match=if_missing):
        load(tmp_path)


@pytest.mark.parametrize(
    ("settings", "piece"),
    [
        ({}, "cafe"),
        ({"strip_accents": False}, "café"),
        ({"do_lower_case": False}, "Café"),
        ({"do_lower_case": False, "strip_accents": True}, "Cafe"),
    ],
)
@pytest.mark.parametrize("has_json", [False, True])
def test_the_tokenizers_settings_win_over_its_other_files(tmp_path, settings, piece, has_json):
    write(tmp_path, "bert")
    if has_json:
        cased = tokenizers.BertWordPieceTokenizer(str(tmp_path / "vocab.txt"), lowercase=False)
        cased.save(str(tmp_path / "tokenizer.json"))
        (tmp_path / "vocab.txt").unlink()
    write_json(tmp_path / "tokenizer_config.json", settings)
    description = describe_tokenizer(Files(str(tmp_path)), "BertTokenizer")
    tokens = tokenizers.Tokenizer.from_str(json.dumps(description)).encode("Cafés").tokens
    assert tokens == ["[CLS]", piece, "##s", "[SEP]"]


def test_added_tokens_are_not_lost(tmp_path):
    write(tmp_path, "bert")
    write_json(tmp_path / "added_tokens.json", {"bistro": len(PIECES)})
    (token,) = describe_tokenizer(Files(str(tmp_path)), "BertTokenizer")["added_tokens"]
    assert (token["content"], token["id"], token["special"]) == ("bistro", len(PIECES), False)


def test_a_bert_may_bring_the_tokenizer_of_xlm_r(tmp_path):
    write(tmp_path, "bert")
    checkpoints.TOKENIZER_FILES["xlm-roberta"](tmp_path)
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "do_lower_case": True}
    write_json(tmp_path / "tokenizer_config.json", settings)
    backbone = load(tmp_path)
    assert type(backbone) is FAMILIES["bert"]
    assert backbone.tokenizer.rows(["cafe"])[0].ids.tolist() == [0, 6, 2]


def test_a_folder_of_keras_nlp_loads(tmp_path):
    model = keras_nlp.models.BertBackbone(len(PIECES), 1, 2, 8, 12)
    model.save_to_preset(tmp_path)
    keras_nlp.models.BertTokenizer(vocabulary=PIECES).save_to_preset(tmp_path)
    backbone = load(tmp_path)
    assert_array_equal(backbone.model.token_embedding.embeddings, model.token_embedding.embeddings)
    assert backbone.tokenizer.vocabulary == PIECES


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("compcat", "did you mean 'compact'"),
        ("BART-fast", "did you mean 'bart-fast'"),
        ("zzz", "no such preset or folder; use one of bart-fast"),
        ("./absent", "the folder .*absent does not exist"),
        ("~/absent/too", "the folder .*too does not exist"),
        ("parser/parser.json", "that is a file"),
        ("parser", "--init-from"),
    ],
)
def test_a_name_that_means_nothing_is_explained(tmp_path, monkeypatch, name, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "parser").mkdir()
    (tmp_path / "parser/parser.json").touch()
    with pytest.raises(InputError, match=message):
        load(name)


def test_a_tiny_backbone_has_the_random_weights_that_keras_nlp_draws():
    assert preset_of("tiny-compact").network == preset_of("compact").network == "sentence_tagger"
    assert not is_pretrained("tiny-compact")
    keras.utils.set_random_seed(1)
    tiny = load_backbone("tiny-compact", ["a b"])
    keras.utils.set_random_seed(1)
    theirs = keras_nlp.models.BertBackbone(**tiny.sizes)
    for ours, expected in zip(tiny.model.weights, theirs.weights, strict=True):
        assert_array_equal(ours, expected)


def test_a_checkpoint_loads_onto_every_replica(tmp_path, strategy):
    _, weights = write(tmp_path, "bert")
    with strategy.scope():
        embeddings = load(tmp_path).model.token_embedding.embeddings
    assert_array_equal(strategy.experimental_local_results(embeddings.value), [weights[WORDS]] * 2)
