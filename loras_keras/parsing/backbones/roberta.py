"""RoBERTa (Liu et al., 2019), an encoder with BART's tokenizer."""

from typing import ClassVar

import keras_nlp

from loras_keras.parsing.backbones.backbone import TINY, Backbone, Preset
from loras_keras.parsing.backbones.stack import Stack
from loras_keras.parsing.tokenizers.byte_pairs import BytePairs


class Roberta(Backbone):
    model_class = keras_nlp.models.RobertaBackbone
    tokenizer_class = BytePairs
    presets: ClassVar = {
        "roberta-base": Preset("hf://FacebookAI/roberta-base", learning_rate=1e-4),
        "tiny-roberta": TINY,
    }

    def encoder(self) -> Stack:
        return Stack(
            self.model.embeddings.position_embedding,
            self.model.embeddings_layer_norm,
            self.model.transformer_layers,
        )
