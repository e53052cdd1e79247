"""BART (Lewis et al., 2020), whose decoder is pretrained too."""

from typing import ClassVar

import keras_nlp

from loras_keras.parsing.backbones.backbone import TINY, Backbone, Preset
from loras_keras.parsing.backbones.stack import Stack
from loras_keras.parsing.grammars.grammar import MAX_STEPS
from loras_keras.parsing.tokenizers.byte_pairs import BytePairs

_BASE = "hf://facebook/bart-base"


class Bart(Backbone):
    model_class = keras_nlp.models.BartBackbone
    tokenizer_class = BytePairs
    presets: ClassVar = {
        "bart-fast": Preset(_BASE, learning_rate=2.5e-4, frozen_layers=2, decoder_layers=1),
        "bart-base": Preset(_BASE),
        "bart-large": Preset("bart_large_en"),
        "tiny": TINY,
    }
    has_decoder = True
    min_positions = MAX_STEPS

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
            list(self.model.decoder_transformer_layers)[: self.decoder_layers],
        )
