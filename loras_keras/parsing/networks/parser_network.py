"""What every architecture has: the encoder of its backbone, and the labels that it knows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
from keras import ops

from loras_keras.backend import Tensor
from loras_keras.parsing.backbones.backbone import family_of, sizes_of
from loras_keras.parsing.data.trees.tree import Tree
from loras_keras.parsing.networks.transformer import Block, Dropout, Packing, no_dropout
from loras_keras.parsing.tokenizers.tokenizer import Row, Tokenizer, Tokens

# At the pace of the heads, a new decoder's attention saturates and it stops reading its inputs.
_HEAD_PACE, _DECODER_PACE = 10.0, 2.0


class Encoded(NamedTuple):
    tokens: Tensor  # (B, S, width): the embeddings
    packed: Tensor  # (N, width): the states of the real positions
    states: Tensor  # (B, S, width)
    source: Packing
    copyable: Tensor  # (B, S): all but padding, <s> and </s>


class Decoded(NamedTuple):
    """The best sequence of each row. Steps past its end are −1, with log-probability 0."""

    actions: Tensor  # (B, T)
    log_probabilities: Tensor  # (B, T): the network's own, not renormalised over allowed actions
    intents: Tensor  # (B, intents): the log-probabilities of the root intents
    choices: Tensor  # (B, C): what the network chose at each softmax: its actions, or its tags
    choice_log_probabilities: Tensor  # (B, C)


class Encoder(keras.layers.Layer):
    """Takes over the encoder layers of a keras-nlp backbone. An architecture adds the rest."""

    def __init__(self, backbone: Any, grammar: Any) -> None:
        super().__init__(dtype="float32", name="network")
        self.grammar, self.family, self.sizes = grammar, family_of(backbone), sizes_of(backbone)
        self.token_embedding = backbone.token_embedding
        if self.family == "bart":
            self.encoder_positions = backbone.encoder_position_embedding
            self.encoder_norm = backbone.encoder_embeddings_layer_norm
            self.encoder_layers = list(backbone.encoder_transformer_layers)
        else:
            embeddings = backbone.embeddings if self.family == "roberta" else backbone
            self.encoder_positions = embeddings.position_embedding
            self.encoder_norm = backbone.embeddings_layer_norm
            self.encoder_layers = list(backbone.transformer_layers)
        self.segments = backbone.segment_embedding if self.family == "bert" else None
        self.decoder_layers: list[Any] = []
        self.built = True

    def predict(self, tokens: Tokens, beam: int) -> Decoded:
        raise NotImplementedError

    def judge(
        self, choices: Sequence[int], tree: Tree, row: Row, tokenizer: Tokenizer
    ) -> list[bool]:
        """Says for each of the first choices, as far as `tree` can tell, whether it is right."""
        raise NotImplementedError

    def labelled_rows(self) -> dict[str, Sequence[str]]:
        """Returns, for each weight that has a row for each label, its name and those labels."""
        raise NotImplementedError

    def noise_classes(self) -> tuple[int, Sequence[str]]:
        """Returns what the rows of L stand for: so many tokens, and then these labels."""
        raise NotImplementedError

    def paces(self) -> dict[str, float]:
        """Returns the multiple of the learning rate for each weight that the backbone lacked."""
        if self.family == "bart":
            return {}
        old = {w.path for layer in self._lowest(len(self.encoder_layers)) for w in layer.weights}
        new = {w.path: _HEAD_PACE for w in self.weights if w.path not in old}
        return new | {w.path: _DECODER_PACE for layer in self._decoder() for w in layer.weights}

    def _decoder(self) -> list[Any]:
        return list(self.decoder_layers)

    def named_weights(self) -> dict[str, keras.Variable]:
        """The weights under the names that a model folder stores."""
        return {weight.path: weight for weight in self.weights}

    def freeze_encoder(self, layers: int) -> None:
        """Fixes the lowest encoder layers and all below them, so no gradient has to reach them."""
        for layer in self._lowest(layers):
            layer.trainable = False

    def _lowest(self, layers: int) -> list[Any]:
        """Returns that many encoder layers, and the embeddings below them."""
        below = [self.token_embedding, self.encoder_positions, self.encoder_norm, self.segments]
        return [*filter(None, below), *list(self.encoder_layers)[:layers]]

    def read(
        self, ids: Tensor, lengths: Tensor, dropout: Dropout = no_dropout, dtype: str = "float32"
    ) -> Encoded:
        position = ops.arange(ops.shape(ids)[1])[None, :]
        source = Packing(position <= lengths[:, None] + 1)
        copyable = (position > 0) & (position <= lengths[:, None])
        tokens = self.token_embedding(ids)
        placed = tokens + self.encoder_positions(tokens)
        if self.segments is not None:
            placed += self.segments.embeddings[0]
        packed = source.pack(dropout(self.encoder_norm(placed)))
        for layer in self.encoder_layers:
            packed = Block(layer, dropout, dtype).encode(packed, source)
        return Encoded(tokens, packed, source.unpack(packed), source, copyable)
