"""An encoder or a decoder made of keras-nlp's layers, and our own names for its weights."""

import re
from collections.abc import Iterable
from typing import Any

import keras

# From keras-nlp's names within a Transformer layer to ours, which model folders store.
_OUR_NAMES = {
    r"_attention_layer/": "_attention/",
    r"_layer_norm/": "/norm/",
    r"/attention_output/": "/output/",
    r"^feedforward_intermediate_dense/": "feedforward/hidden/",
    r"^feedforward_output_dense/": "feedforward/output/",
}


class Stack(keras.layers.Layer):
    """Position embeddings, the normalisation that follows them, and the Transformer layers.

    `segments` is the embedding of BERT's sentence types, of which the parser uses the first.
    """

    def __init__(
        self, positions: Any, norm: Any, layers: Iterable[Any], segments: Any = None
    ) -> None:
        super().__init__(dtype="float32")
        self.positions, self.norm = positions, norm
        self.layers, self.segments = list(layers), segments
        self.built = True

    def named_weights(self, prefix: str) -> dict[str, keras.Variable]:
        weights = {
            "positions": self.positions.position_embeddings,
            "norm/gamma": self.norm.gamma,
            "norm/beta": self.norm.beta,
        }
        for index, layer in enumerate(self.layers):
            weights |= {f"{index}/{name}": weight for name, weight in layer_weights(layer).items()}
        if self.segments is not None:
            weights["segments"] = self.segments.embeddings
        return {f"{prefix}/{name}": weight for name, weight in weights.items()}

    def freeze(self, num_layers: int) -> None:
        """Fixes the embeddings and that many of the lowest layers."""
        for layer in self.positions, self.norm, self.segments, *list(self.layers)[:num_layers]:
            if layer is not None:
                layer.trainable = False


def layer_weights(layer: Any) -> dict[str, keras.Variable]:
    """Returns the weights of a Transformer layer, by names such as `self_attention/key/bias`."""
    weights = {}
    for weight in layer.weights:
        name = weight.path.split(f"{layer.name}/")[-1]
        for theirs, ours in _OUR_NAMES.items():
            name = re.sub(theirs, ours, name)
        weights[name] = weight
    return weights
