"""What a family of backbones provides."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Self

import keras
import numpy as np

from loras_keras.backend.private_api import all_layers
from loras_keras.errors import InputError
from loras_keras.parsing.backbones.blank import blank_weights
from loras_keras.parsing.backbones.layout import Layout, Sizes
from loras_keras.parsing.backbones.stack import Stack
from loras_keras.parsing.backbones.weights import Weights
from loras_keras.parsing.data.limits import MAX_TOKENS
from loras_keras.parsing.tokenizers.tokenizer import Tokenizer

_SIZES = "vocabulary_size max_sequence_length num_layers num_heads hidden_dim intermediate_dim"
_EPSILON = "layer_norm_epsilon"


class Preset(NamedTuple):
    """A value of the `backbone` setting, and the defaults that go with it.

    Attributes:
        source: A name on the hub, a folder or a preset of keras-nlp. Without it, the backbone is
            tiny, its weights are random, and its vocabulary is learned from the training rows.
        decoder_layers: How many decoder layers to keep, or to add to a backbone without any.
        network: The network for flat trees, in place of the family's `default_network`.
    """

    source: str | None
    learning_rate: float = 5e-5
    frozen_layers: int = 0
    decoder_layers: int | None = None
    network: str | None = None


TINY = Preset(None, learning_rate=2e-3)


class Backbone:
    """A keras-nlp backbone and its tokenizer. Each family is a subclass.

    Attributes:
        model_class: The family's class in keras-nlp.
        tokenizer_class: The tokenizer of its tiny and keras-nlp presets. A checkpoint may bring
            another.
        layout: How to read its Hugging Face checkpoints. Without it, they are refused.
        presets: The names that users may give as the `backbone` setting.
        default_network: The network for trees, unless the `network` setting names another.
        has_decoder: Whether the family brings a decoder, which then shares the token embedding.
        min_positions: The number of position embeddings that a checkpoint must have.
        revision: The commit on the hub that the weights come from, if they do.
    """

    model_class: ClassVar[Any]
    tokenizer_class: ClassVar[type[Tokenizer]]
    presets: ClassVar[dict[str, Preset]]
    layout: ClassVar[Layout | None] = None
    default_network: ClassVar[str] = "pointer_generator"
    has_decoder: ClassVar[bool] = False
    min_positions: ClassVar[int] = MAX_TOKENS + 2

    def __init__(self, model: Any, tokenizer: Tokenizer, decoder_layers: int | None = None) -> None:
        self.model, self.tokenizer, self.decoder_layers = model, tokenizer, decoder_layers
        self.revision: str | None = None
        self._other_sizes: Sizes = {}

    @classmethod
    def random(
        cls, sizes: Mapping[str, Any], tokenizer: Tokenizer, decoder_layers: int | None = None
    ) -> Self:
        """Returns a backbone with random weights."""
        arguments = {name: sizes[name] for name in sizes if name in cls.arguments()}
        backbone = cls(cls.model_class(**arguments, dtype="float32"), tokenizer, decoder_layers)
        backbone.adapt(sizes)
        return backbone

    @classmethod
    def untrained(
        cls, sizes: Mapping[str, Any], tokenizer: Tokenizer, decoder_layers: int | None = None
    ) -> Self:
        """Returns a backbone for stored weights. Its kernels and embeddings are zeros till then."""
        with blank_weights():
            return cls.random(sizes, tokenizer, decoder_layers)

    @property
    def sizes(self) -> Sizes:
        """What makes the same model again. An optional size is left out at its default."""
        return {name: getattr(self.model, name) for name in _SIZES.split()} | self._other_sizes

    def encoder(self) -> Stack:
        raise NotImplementedError

    def decoder(self) -> Stack:
        """Only a family that `has_decoder` needs this."""
        raise NotImplementedError

    @classmethod
    def check_positions(cls, positions: float) -> None:
        if positions < cls.min_positions:
            raise InputError(
                f"it has {positions} positions (max_position_embeddings); use one with "
                f"{cls.min_positions}"
            )

    @classmethod
    def sizes_from(cls, config: Mapping[str, Any]) -> Sizes:
        """Returns the `sizes` of a checkpoint's `config.json`, or refuses it."""
        assert cls.layout
        return cls.layout.read_sizes(config)

    def assign(self, stored: Weights, config: Mapping[str, Any]) -> None:
        """Takes from a checkpoint every weight that a network uses."""
        weights = {"token_embedding": self.model.token_embedding.embeddings}
        weights |= self.encoder().named_weights("encoder")
        if self.has_decoder:
            weights |= self.decoder().named_weights("decoder")
        for name, weight in weights.items():
            weight.assign(self.read_weight(stored, config, name, tuple(weight.shape)))

    def read_weight(
        self, stored: Weights, config: Mapping[str, Any], name: str, shape: tuple[int, ...]
    ) -> np.ndarray:
        """Returns one weight. PyTorch transposes its kernels, and has no axis for the heads."""
        assert self.layout
        theirs, size = self.layout.their_name(name), int(np.prod(shape))
        if name.endswith("/bias"):
            return stored.read(theirs, (size,)).reshape(shape)
        if name.endswith("/kernel"):
            outputs = shape[-1] if "/output/" in name else size // shape[0]
            return stored.read(theirs, (outputs, size // outputs)).T.reshape(shape)
        return stored.read(theirs, shape)

    @classmethod
    def arguments(cls) -> list[str]:
        """Returns the sizes that the `model_class` takes."""
        return _SIZES.split()

    def adapt(self, sizes: Mapping[str, Any]) -> None:
        """Applies the sizes for which keras-nlp has no argument."""
        default = self.encoder().norm.epsilon
        if (epsilon := sizes.get(_EPSILON, default)) == default:
            return
        self._other_sizes[_EPSILON] = epsilon
        for layer in all_layers(self.model):
            if isinstance(layer, keras.layers.LayerNormalization):
                layer.epsilon = epsilon
            elif hasattr(layer, _EPSILON):
                layer.layer_norm_epsilon = epsilon
