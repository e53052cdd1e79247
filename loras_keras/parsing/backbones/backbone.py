"""What a family of backbones provides."""

from typing import Any, ClassVar, NamedTuple, Self

from loras_keras.parsing.backbones.stack import Stack
from loras_keras.parsing.tokenizers.tokenizer import MAX_TOKENS, Tokenizer

_SIZES = "vocabulary_size max_sequence_length num_layers num_heads hidden_dim intermediate_dim"


class Preset(NamedTuple):
    """A value of the `backbone` setting, and the defaults that go with it.

    Attributes:
        source: What keras-nlp's `from_preset` takes. Without it, the backbone is tiny, its weights
            are random, and its vocabulary is learned from the training rows.
        decoder_layers: How many decoder layers to keep, or to add to a backbone without any.
    """

    source: str | None
    learning_rate: float = 5e-5
    frozen_layers: int = 0
    decoder_layers: int | None = None


TINY = Preset(None, learning_rate=2e-3)


class Backbone:
    """A keras-nlp backbone and its tokenizer. Each family is a subclass.

    Attributes:
        model_class: The family's class in keras-nlp.
        presets: The names that users may give as the `backbone` setting.
        default_network: The network for trees, unless the `network` setting names another.
        has_decoder: Whether the family brings a decoder, which then shares the token embedding.
        min_positions: The number of position embeddings that a checkpoint must have.
    """

    model_class: ClassVar[Any]
    tokenizer_class: ClassVar[type[Tokenizer]]
    presets: ClassVar[dict[str, Preset]]
    default_network: ClassVar[str] = "pointer_generator"
    has_decoder: ClassVar[bool] = False
    min_positions: ClassVar[int] = MAX_TOKENS + 2

    def __init__(self, model: Any, tokenizer: Tokenizer, decoder_layers: int | None = None) -> None:
        self.model, self.tokenizer, self.decoder_layers = model, tokenizer, decoder_layers

    @classmethod
    def untrained(
        cls, sizes: dict[str, int], tokenizer: Tokenizer, decoder_layers: int | None = None
    ) -> Self:
        return cls(cls.model_class(**sizes, dtype="float32"), tokenizer, decoder_layers)

    @property
    def sizes(self) -> dict[str, int]:
        """The arguments that make a model of the same shape."""
        return {name: getattr(self.model, name) for name in _SIZES.split()}

    def encoder(self) -> Stack:
        raise NotImplementedError

    def decoder(self) -> Stack:
        """Only a family that `has_decoder` needs this."""
        raise NotImplementedError
