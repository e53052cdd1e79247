"""BERT (Devlin et al., 2019), an encoder with WordPiece tokens."""

from typing import ClassVar

import keras_nlp

from loras_keras.parsing.backbones.backbone import TINY, Backbone, Preset
from loras_keras.parsing.backbones.layout import EXACT_GELU, Layout, Sizes
from loras_keras.parsing.backbones.stack import Stack
from loras_keras.parsing.tokenizers.word_pieces import WordPieces

BERT_LAYOUT = Layout(
    model_type="bert",
    prefix="bert",
    sizes={
        "vocabulary_size": ("vocab_size", 30522),
        "max_sequence_length": ("max_position_embeddings", 512),
        "num_layers": ("num_hidden_layers", 12),
        "num_heads": ("num_attention_heads", 12),
        "hidden_dim": ("hidden_size", 768),
        "intermediate_dim": ("intermediate_size", 3072),
        "num_segments": ("type_vocab_size", 2),
        "layer_norm_epsilon": ("layer_norm_eps", 1e-12),
    },
    supported={"hidden_act": EXACT_GELU, "position_embedding_type": ("absolute",)},
    weights={
        "^token_embedding": "embeddings.word_embeddings.weight",
        "^encoder/positions": "embeddings.position_embeddings.weight",
        "^encoder/segments": "embeddings.token_type_embeddings.weight",
        "^encoder/norm": "embeddings.LayerNorm",
        "^encoder/": "encoder.layer.",
        "self_attention/(query|key|value)": r"attention.self.\1",
        "self_attention/output": "attention.output.dense",
        "self_attention/norm": "attention.output.LayerNorm",
        "feedforward/hidden": "intermediate.dense",
        "feedforward/output": "output.dense",
        "feedforward/norm": "output.LayerNorm",
    },
    tokenizer="BertTokenizer",
)
_COMPACT = "hf://sentence-transformers/all-MiniLM-L6-v2"
_MULTILINGUAL = "hf://sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


class Bert(Backbone):
    model_class = keras_nlp.models.BertBackbone
    tokenizer_class = WordPieces
    presets: ClassVar = {
        "bert-tagger": Preset("hf://google-bert/bert-base-uncased", learning_rate=1e-4),
        "tiny-tagger": TINY,
        "compact": Preset(_COMPACT, learning_rate=2e-4, network="sentence_tagger"),
        "multilingual": Preset(_MULTILINGUAL, learning_rate=2e-4, network="sentence_tagger"),
        "e5-small": Preset("hf://intfloat/e5-small-v2", learning_rate=2e-4, network="span_parser"),
        "tiny-compact": TINY._replace(network="sentence_tagger"),
    }
    layout = BERT_LAYOUT
    default_network = "tagger"

    @property
    def sizes(self) -> Sizes:
        segments = self.model.num_segments
        return super().sizes | ({} if segments == 2 else {"num_segments": segments})

    def encoder(self) -> Stack:
        return Stack(
            self.model.position_embedding,
            self.model.embeddings_layer_norm,
            self.model.transformer_layers,
            self.model.segment_embedding,
        )

    @classmethod
    def arguments(cls) -> list[str]:
        return [*super().arguments(), "num_segments"]
