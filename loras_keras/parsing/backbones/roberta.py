"""RoBERTa (Liu et al., 2019), an encoder with BART's tokenizer."""

from collections.abc import Mapping
from typing import Any, ClassVar

import keras_nlp
import numpy as np

from loras_keras.parsing.backbones.backbone import TINY, Backbone, Preset
from loras_keras.parsing.backbones.bert import BERT_LAYOUT
from loras_keras.parsing.backbones.layout import Sizes, unsupported
from loras_keras.parsing.backbones.stack import Stack
from loras_keras.parsing.backbones.weights import Weights
from loras_keras.parsing.tokenizers.byte_pairs import BytePairs
from loras_keras.parsing.tokenizers.tokenizer import Tokenizer

ROBERTA_LAYOUT = BERT_LAYOUT._replace(
    model_type="roberta",
    prefix="roberta",
    sizes={**BERT_LAYOUT.sizes, "vocabulary_size": ("vocab_size", 50265)},
    tokenizer="RobertaTokenizer",
)


class Roberta(Backbone):
    model_class = keras_nlp.models.RobertaBackbone
    tokenizer_class: ClassVar[type[Tokenizer]] = BytePairs
    presets: ClassVar = {
        "roberta-base": Preset("hf://FacebookAI/roberta-base", learning_rate=1e-4),
        "tiny-roberta": TINY,
    }
    layout = ROBERTA_LAYOUT

    def encoder(self) -> Stack:
        return Stack(
            self.model.embeddings.position_embedding,
            self.model.embeddings_layer_norm,
            self.model.transformer_layers,
        )

    @classmethod
    def sizes_from(cls, config: Mapping[str, Any]) -> Sizes:
        sizes = super().sizes_from(config)
        sizes["max_sequence_length"] -= _first_position(config)
        return sizes

    def read_weight(
        self, stored: Weights, config: Mapping[str, Any], name: str, shape: tuple[int, ...]
    ) -> np.ndarray:
        """keras-nlp's RoBERTa has no token types, so the first one is added to every position."""
        if name != "encoder/positions":
            return super().read_weight(stored, config, name, shape)
        first, (count, width) = _first_position(config), shape
        if first - 1 != self.tokenizer.pad_id:  # some real token would get the padding's position
            raise unsupported("pad_token_id", first - 1, self.tokenizer.pad_id)
        positions = super().read_weight(stored, config, name, (first + count, width))[first:]
        shape = config.get("type_vocab_size", 2), width
        token_type = super().read_weight(stored, config, "encoder/segments", shape)[0]
        return positions + token_type if token_type.any() else positions


def _first_position(config: Mapping[str, Any]) -> int:
    """RoBERTa counts its positions from the one after the padding's id."""
    if type(pad_id := config.get("pad_token_id", 1)) is not int:
        raise unsupported("pad_token_id", pad_id, 1)
    return pad_id + 1
