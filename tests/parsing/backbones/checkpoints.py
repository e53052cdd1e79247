"""Writes tiny Hugging Face checkpoints, and runs them in plain NumPy and in the parser."""

import json
import string

import numpy as np
import safetensors.numpy
import tensorflow as tf
import tokenizers
from scipy.special import erf, softmax
from tokenizers import models, pre_tokenizers, processors

from loras_keras.parsing.networks.parser_network import ParserNetwork
from loras_keras.parsing.networks.transformer import Block, Packing
from loras_keras.parsing.settings import make_settings

WIDTH, VOCABULARY, POSITIONS = 8, 300, 1024
IDS = np.array([0, 7, 19, 5, 33, 2], np.int32)
PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "cafe", "café", "Cafe", "Café", "##s"]
_SPECIAL = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
_COMMON = {"vocab_size": VOCABULARY, "max_position_embeddings": POSITIONS}
_BERT = _COMMON | {
    "hidden_size": WIDTH,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 12,
    "type_vocab_size": 2,
}
_BART = _COMMON | {"d_model": WIDTH}
for _side in "encoder", "decoder":
    _BART |= {f"{_side}_layers": 1, f"{_side}_attention_heads": 2, f"{_side}_ffn_dim": 12}


def config_of(model_type, **settings):
    return {"model_type": model_type} | (_BART if model_type == "bart" else _BERT) | settings


def write(folder, model_type, **settings):
    """Writes a bare model without a pooler, and returns its config and its weights."""
    config = config_of(model_type, **settings)
    weights = _random_weights(config)
    folder.mkdir(exist_ok=True)
    write_json(folder / "config.json", config)
    save(folder, weights)
    TOKENIZER_FILES[model_type](folder)
    return config, weights


def write_json(path, fields):
    path.write_text(json.dumps(fields), "utf-8")


def save(folder, weights, name="model.safetensors"):
    safetensors.numpy.save_file(weights, folder / name)


def _word_pieces(folder):
    (folder / "vocab.txt").write_text("\n".join(PIECES) + "\n", "utf-8")


def _byte_pairs(folder):
    tokens = [*_SPECIAL, *sorted(pre_tokenizers.ByteLevel.alphabet()), "Ġc", "af"]
    write_json(folder / "vocab.json", {token: index for index, token in enumerate(tokens)})
    (folder / "merges.txt").write_text("#version: 0.2\nĠ c\na f\n", "utf-8")


def _unigram(folder):
    pieces = [(piece, -3.0) for piece in ("▁", "▁cafe", *string.ascii_letters)]
    tokenizer = tokenizers.Tokenizer(models.Unigram([(t, 0.0) for t in _SPECIAL] + pieces, 3))
    tokenizer.add_special_tokens(_SPECIAL)
    steps = [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    tokenizer.post_processor = processors.TemplateProcessing(
        "<s> $A </s>", special_tokens=[("<s>", 0), ("</s>", 2)]
    )
    tokenizer.save(str(folder / "tokenizer.json"))


TOKENIZER_FILES = {
    "bert": _word_pieces,
    "roberta": _byte_pairs,
    "xlm-roberta": _unigram,
    "bart": _byte_pairs,
}


def _stacks(config):
    """Yields each stack's prefix, and its numbers of layers, heads and hidden units."""
    if config["model_type"] != "bart":
        keys = "num_hidden_layers", "num_attention_heads", "intermediate_size"
        yield "encoder.layer", *(config[key] for key in keys)
        return
    for side in "encoder", "decoder":
        keys = "layers", "attention_heads", "ffn_dim"
        yield f"{side}.layers", *(config[f"{side}_{key}"] for key in keys)


def _blocks(prefix):
    """Returns the names of a layer's attention blocks and of its feed-forward block."""
    if prefix == "encoder.layer":
        attention = "self.query self.key self.value output.dense output.LayerNorm"
        feed_forward = ["intermediate.dense", "output.dense", "output.LayerNorm"]
        return [[f"attention.{name}" for name in attention.split()]], feed_forward
    kinds = ["self_attn", "encoder_attn"][: 1 + prefix.startswith("decoder")]
    parts = ".q_proj", ".k_proj", ".v_proj", ".out_proj", "_layer_norm"
    return [[kind + part for part in parts] for kind in kinds], ["fc1", "fc2", "final_layer_norm"]


def _random_weights(config):
    shapes, positions = {}, config["max_position_embeddings"]

    def add(name, *shape):
        shapes.update({f"{name}.weight": shape, f"{name}.bias": shape[:1]})

    if config["model_type"] == "bart":
        shapes["shared.weight"] = config["vocab_size"], WIDTH
        for side in "encoder", "decoder":
            shapes[f"{side}.embed_positions.weight"] = positions + 2, WIDTH
            add(f"{side}.layernorm_embedding", WIDTH)
    else:
        shapes["embeddings.word_embeddings.weight"] = config["vocab_size"], WIDTH
        shapes["embeddings.position_embeddings.weight"] = positions, WIDTH
        shapes["embeddings.token_type_embeddings.weight"] = config["type_vocab_size"], WIDTH
        add("embeddings.LayerNorm", WIDTH)
    for prefix, layers, _, hidden in _stacks(config):
        attentions, (first, second, last_norm) = _blocks(prefix)
        for layer in (f"{prefix}.{index}." for index in range(layers)):
            for *projections, norm in attentions:
                for name in projections:
                    add(layer + name, WIDTH, WIDTH)
                add(layer + norm, WIDTH)
            add(layer + first, hidden, WIDTH)
            add(layer + second, WIDTH, hidden)
            add(layer + last_norm, WIDTH)
    generator = np.random.default_rng(0)
    return {name: generator.normal(0, 0.5, shape).astype("f4") for name, shape in shapes.items()}


def expected_states(config, weights, ids=IDS):
    """Returns the last states of each stack, in float64."""
    w = {name: value.astype(np.float64) for name, value in weights.items()}
    model_type, steps, states = config["model_type"], np.arange(len(ids)), []
    epsilon = 1e-5 if model_type == "bart" else config.get("layer_norm_eps", 1e-12)

    def dense(x, name):
        return x @ w[f"{name}.weight"].T + w[f"{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + epsilon)
        return x * w[f"{name}.weight"] + w[f"{name}.bias"]

    def attend(x, source, names, heads, is_causal):
        q, k, v = (
            dense(y, name).reshape(len(y), heads, -1)
            for y, name in zip((x, source, source), names, strict=False)
        )
        scores = np.einsum("qhd,khd->hqk", q, k) / np.sqrt(q.shape[-1])
        scores = np.where(is_causal & (steps > steps[:, None]), -np.inf, scores)
        mixed = np.einsum("hqk,khd->qhd", softmax(scores, -1), v).reshape(x.shape)
        return norm(x + dense(mixed, names[3]), names[4])

    for prefix, layers, heads, _ in _stacks(config):
        if model_type == "bart":
            side = prefix.split(".")[0]
            x = w["shared.weight"][ids] + w[f"{side}.embed_positions.weight"][steps + 2]
            x = norm(x, f"{side}.layernorm_embedding")
        else:
            rows = {"word": ids, "position": steps + 2 * (model_type != "bert"), "token_type": 0}
            x = sum(w[f"embeddings.{name}_embeddings.weight"][row] for name, row in rows.items())
            x = norm(x, "embeddings.LayerNorm")
        attentions, (first, second, last_norm) = _blocks(prefix)
        for layer in (f"{prefix}.{index}." for index in range(layers)):
            x = attend(x, x, [layer + name for name in attentions[0]], heads, bool(states))
            if states:
                x = attend(x, states[0], [layer + name for name in attentions[1]], heads, False)
            hidden = dense(x, layer + first)
            hidden *= (1 + erf(hidden / np.sqrt(2))) / 2
            x = norm(x + dense(hidden, layer + second), layer + last_norm)
        states.append(x)
    return np.array(states)


def our_states(backbone, ids=IDS):
    """Returns the last states of each stack, as the parser's networks compute them."""
    network = ParserNetwork(backbone, None, make_settings({}))
    encoded = network.read(tf.constant([list(ids)]), tf.constant([len(ids) - 2]))
    if not backbone.has_decoder:
        return np.array([encoded.packed])
    decoder, target = backbone.decoder(), Packing(tf.ones([1, len(ids)], tf.bool))
    x = target.pack(decoder.norm(encoded.tokens + decoder.positions(encoded.tokens)))
    for block in map(Block, decoder.layers):
        x = block.decode(x, target, block.read(encoded.packed, encoded.source), encoded.source)
    return np.array([encoded.packed, x])
