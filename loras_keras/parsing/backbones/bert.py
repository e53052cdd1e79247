"""BERT (Devlin et al., 2019), an encoder with WordPiece tokens."""

from typing import ClassVar

import keras_nlp

from loras_keras.parsing.backbones.backbone import TINY, Backbone, Preset
from loras_keras.parsing.backbones.stack import Stack
from loras_keras.parsing.tokenizers.word_pieces import WordPieces


class Bert(Backbone):
    model_class = keras_nlp.models.BertBackbone
    tokenizer_class = WordPieces
    presets: ClassVar = {
        "bert-tagger": Preset("hf://google-bert/bert-base-uncased", learning_rate=1e-4),
        "tiny-tagger": TINY,
    }
    default_network = "tagger"

    def encoder(self) -> Stack:
        return Stack(
            self.model.position_embedding,
            self.model.embeddings_layer_norm,
            self.model.transformer_layers,
            self.model.segment_embedding,
        )
