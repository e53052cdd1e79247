"""Token ids and outputs equal those of `transformers`. Run with -s to see the differences."""

import numpy as np
import pytest

from loras_keras import InputError
from loras_keras.parsing.backbones import FAMILIES
from loras_keras.parsing.backbones.loading import load_backbone, preset_of
from tests.helpers import ROOT
from tests.parsing.backbones.checkpoints import TOKENIZER_FILES, config_of, our_states, write_json

pytestmark = pytest.mark.slow

# The parser reads a text as if it began with a space, and these words as they are written.
TEXTS = [" Will it rain in Zürich's park?", " Cafés", " Book 2 seats to Köln, please!"]
UNEVEN = {"decoder_layers": 3, "decoder_attention_heads": 4, "decoder_ffn_dim": 6}


@pytest.fixture(scope="module")
def transformers():
    return pytest.importorskip("transformers", reason="needs the bench extra")


def assert_equal_outputs(transformers, name, source, texts, tolerance):
    import torch

    backbone, largest = load_backbone(name, []), 0
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    model = transformers.AutoModel.from_pretrained(source, dtype=torch.float32).eval()
    for text, row in zip(texts, backbone.tokenizer.rows(texts), strict=True):
        ids = tokenizer(text, return_tensors="pt")["input_ids"]
        assert row.ids.tolist() == ids[0].tolist()
        with torch.no_grad():
            if backbone.has_decoder:
                outputs = model(ids, decoder_input_ids=ids)
                expected = torch.cat([outputs.encoder_last_hidden_state, outputs.last_hidden_state])
            else:
                expected = model(ids).last_hidden_state
        largest = max(largest, np.abs(our_states(backbone, row.ids) - expected.numpy()).max())
    print(f"\n{name}: the largest difference is {largest:.1e}")
    assert largest < tolerance
    return backbone


@pytest.mark.parametrize(
    ("model_type", "head", "dtype", "settings", "of_tokenizer"),
    [
        ("bert", "ForMaskedLM", "float32", {"layer_norm_eps": 0.1, "type_vocab_size": 1}, {}),
        ("bert", "", "bfloat16", {"hidden_act": "gelu_python"}, {"do_lower_case": False}),
        ("bert", "ForTokenClassification", "float16", {}, {"strip_accents": False}),
        ("roberta", "ForMaskedLM", "float32", {"num_hidden_layers": 3}, {}),
        ("xlm-roberta", "", "float16", {"layer_norm_eps": 0.01, "type_vocab_size": 3}, {}),
        ("bart", "ForSeq2SeqLM", "float32", UNEVEN, {}),
        ("bart", "", "bfloat16", {"encoder_layers": 2}, {}),
    ],
)
def test_tiny_models_with_odd_settings(
    transformers, tmp_path, model_type, head, dtype, settings, of_tokenizer
):
    import torch

    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(**config_of(model_type, **settings))
    model = getattr(transformers, f"AutoModel{head}").from_config(config)
    for weight in model.parameters():
        torch.nn.init.normal_(weight, std=0.5)
    model.to(getattr(torch, dtype)).save_pretrained(tmp_path, max_shard_size="20KB")
    TOKENIZER_FILES[model_type](tmp_path)
    write_json(tmp_path / "tokenizer_config.json", of_tokenizer)
    assert_equal_outputs(transformers, str(tmp_path), tmp_path, [" Cafés CAFE"], 1e-5)

    # As `transformers` saves the tokenizer, and then with a setting that contradicts that file.
    transformers.AutoTokenizer.from_pretrained(tmp_path).save_pretrained(tmp_path)
    assert_equal_outputs(transformers, str(tmp_path), tmp_path, [" Cafés CAFE"], 1e-5)
    (tmp_path / "tokenizer_config.json").unlink()
    assert_equal_outputs(transformers, str(tmp_path), tmp_path, [" Cafés CAFE"], 1e-5)


@pytest.mark.parametrize(
    "name",
    [
        "compact",
        "multilingual",
        "intfloat/e5-small-v2",
        "bert-tagger",
        "roberta-base",
        "xlm-roberta-base",
        "bart-base",
    ],
)
def test_models_of_the_hub(transformers, name):
    source = preset_of(name).source.removeprefix("hf://")
    assert len(assert_equal_outputs(transformers, name, source, TEXTS, 1e-3).revision) == 40


def test_the_family_that_the_manual_adds(transformers, monkeypatch):
    monkeypatch.setattr(FAMILIES, "data", dict(FAMILIES.data))
    guide = (ROOT / "docs/extending.md").read_text("utf-8")
    exec(guide.split('title="distil_bert.py"')[1].split("```")[0], {})
    source = "distilbert/distilbert-base-uncased"
    assert_equal_outputs(transformers, "distilbert", source, TEXTS, 1e-3)


@pytest.mark.parametrize(
    "name", ["sentence-transformers/all-mpnet-base-v2", "distilbert/distilbert-base-uncased"]
)
def test_other_architectures_are_refused(name):
    with pytest.raises(InputError, match=r"model_type in config\.json is '(mpnet|distilbert)'"):
        load_backbone(name, [])
