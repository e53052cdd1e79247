"""BART (Lewis et al., 2020), whose decoder is pretrained too."""

from collections.abc import Mapping
from typing import Any, ClassVar

import keras_nlp
import numpy as np

from loras_keras.errors import InputError
from loras_keras.parsing.backbones.backbone import TINY, Backbone, Preset
from loras_keras.parsing.backbones.layout import EXACT_GELU, Layout, Sizes
from loras_keras.parsing.backbones.stack import Stack
from loras_keras.parsing.backbones.weights import Weights
from loras_keras.parsing.grammars.grammar import MAX_STEPS
from loras_keras.parsing.tokenizers.byte_pairs import BytePairs

_BASE = "hf://facebook/bart-base"
_FIRST_POSITION = 2
_OF_DECODER = ("num_layers", "num_heads", "intermediate_dim")
_TIED = ("shared", "encoder.embed_tokens", "decoder.embed_tokens", "lm_head")
_LAYOUT = Layout(
    model_type="bart",
    prefix="model",
    sizes={
        "vocabulary_size": ("vocab_size", 50265),
        "max_sequence_length": ("max_position_embeddings", 1024),
        "hidden_dim": ("d_model", 1024),
        "num_layers": ("encoder_layers", 12),
        "num_heads": ("encoder_attention_heads", 16),
        "intermediate_dim": ("encoder_ffn_dim", 4096),
        "decoder_num_layers": ("decoder_layers", 12),
        "decoder_num_heads": ("decoder_attention_heads", 16),
        "decoder_intermediate_dim": ("decoder_ffn_dim", 4096),
    },
    supported={
        "activation_function": EXACT_GELU,
        "scale_embedding": (False,),
        "tie_word_embeddings": (True,),
        "normalize_before": (False,),
        "add_final_layer_norm": (False,),
    },
    weights={
        "coder/positions": "coder.embed_positions.weight",
        "coder/norm": "coder.layernorm_embedding",
        "coder/": "coder.layers.",
        "self_attention": "self_attn",
        "cross_attention": "encoder_attn",
        "attn/norm": "attn_layer_norm",
        "attn/(q|k|v|out)[a-z]+": r"attn.\1_proj",
        "feedforward/hidden": "fc1",
        "feedforward/output": "fc2",
        "feedforward/norm": "final_layer_norm",
    },
    tokenizer="BartTokenizer",
)


class Bart(Backbone):
    model_class = keras_nlp.models.BartBackbone
    tokenizer_class = BytePairs
    presets: ClassVar = {
        "bart-fast": Preset(_BASE, learning_rate=2.5e-4, frozen_layers=2, decoder_layers=1),
        "bart-base": Preset(_BASE),
        "bart-large": Preset("bart_large_en"),
        "tiny": TINY,
    }
    layout = _LAYOUT
    has_decoder = True
    min_positions = MAX_STEPS
    _own_decoder: tuple[Any, ...] = ()

    def encoder(self) -> Stack:
        return Stack(
            self.model.encoder_position_embedding,
            self.model.encoder_embeddings_layer_norm,
            self.model.encoder_transformer_layers,
        )

    def decoder(self) -> Stack:
        return Stack(
            self.model.decoder_position_embedding,
            self.model.decoder_embeddings_layer_norm,
            list(self._own_decoder or self.model.decoder_transformer_layers)[: self.decoder_layers],
        )

    @classmethod
    def sizes_from(cls, config: Mapping[str, Any]) -> Sizes:
        """`transformers` lets BERT's names for the encoder's sizes replace BART's."""
        aliases = {
            "num_hidden_layers": "encoder_layers",
            "num_attention_heads": "encoder_attention_heads",
            "hidden_size": "d_model",
        }
        replaced = {key: config[alias] for alias, key in aliases.items() if alias in config}
        return super().sizes_from({**config, **replaced})

    def read_weight(
        self, stored: Weights, config: Mapping[str, Any], name: str, shape: tuple[int, ...]
    ) -> np.ndarray:
        if name.endswith("/positions"):
            shape = shape[0] + _FIRST_POSITION, shape[1]
            return super().read_weight(stored, config, name, shape)[_FIRST_POSITION:]
        if name != "token_embedding":
            return super().read_weight(stored, config, name, shape)
        # A checkpoint keeps the tied embedding under any of its names.
        keys = [f"{key}.weight" for key in _TIED]
        first, *others = [key for key in keys if key in stored] or keys
        value = stored.read(first, shape)
        for other in others:
            if not np.array_equal(value, stored.read(other, shape)):
                raise InputError(
                    f"its weights {first} and {other} differ; use a checkpoint that ties them "
                    "(tie_word_embeddings)"
                )
        return value

    def adapt(self, sizes: Mapping[str, Any]) -> None:
        """keras-nlp gives the decoder the encoder's sizes, so any other is built apart."""
        super().adapt(sizes)
        own = {name: sizes.get(f"decoder_{name}", sizes[name]) for name in _OF_DECODER}
        if all(size == sizes[name] for name, size in own.items()):
            return
        self._other_sizes |= {f"decoder_{name}": size for name, size in own.items()}
        count, shape = own.pop("num_layers"), (None, None, sizes["hidden_dim"])
        for index in range(count):
            layer = keras_nlp.layers.TransformerDecoder(
                **own, activation="gelu", dtype="float32", name=f"transformer_decoder_layer_{index}"
            )
            layer.build(shape, shape)
            self._own_decoder += (layer,)
