"""What the networks with a decoder share."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import keras_nlp
from keras import ops

from loras_keras.backend import Tensor
from loras_keras.parsing.data.trees.tree import Tree
from loras_keras.parsing.grammars.top import MAX_STEPS, State
from loras_keras.parsing.networks.beam_search import decode
from loras_keras.parsing.networks.parser_network import Decoded, Encoded, Encoder
from loras_keras.parsing.networks.tagging_head import Tags
from loras_keras.parsing.networks.transformer import Block, Cache, Dropout, Packing, no_dropout
from loras_keras.parsing.tokenizers.tokenizer import Row, Tokenizer, Tokens

_NEW_WIDTH, _NEW_HEADS = 256, 4


class Memory(NamedTuple):
    """What the decoder needs to know of a batch of utterances."""

    states: Tensor  # (B, S, width)
    source: Packing
    copyable: Tensor  # (B, S): all but padding, <s> and </s>
    readers: list[tuple[Block, Cache]]  # each decoder layer, and what it attends to
    inputs: Tensor = None  # (B, S, width): the decoder's input after copying each position
    tags: Tags | None = None


class Seq2Seq(Encoder):
    """Keeps the first decoder layers of BART. Any other backbone gets new and narrow ones.

    A subclass adds `head`, which has `symbol_embeddings` and `symbol_bias`.
    """

    head: Any

    def __init__(self, backbone: Any, decoder_layers: int, grammar: Any) -> None:
        super().__init__(backbone, grammar)
        if self.family == "bart":
            self.width = backbone.hidden_dim
            self.decoder_positions = backbone.decoder_position_embedding
            self.decoder_norm = backbone.decoder_embeddings_layer_norm
            self.decoder_layers = list(backbone.decoder_transformer_layers)[:decoder_layers]
            return
        self.width = min(_NEW_WIDTH, backbone.hidden_dim // 12 * _NEW_HEADS)
        self.decoder_positions = keras_nlp.layers.PositionEmbedding(
            MAX_STEPS, small_weights(), dtype="float32", name="decoder_position_embedding"
        )
        self.decoder_norm = keras.layers.LayerNormalization(
            epsilon=1e-5, dtype="float32", name="decoder_embeddings_layer_norm"
        )
        self.decoder_layers = [
            keras_nlp.layers.TransformerDecoder(
                4 * self.width,
                _NEW_HEADS,
                activation="gelu",
                kernel_initializer=small_weights(),
                dtype="float32",
                name=f"transformer_decoder_layer_{i}",
            )
            for i in range(decoder_layers)
        ]
        states = None, None, self.width
        self.decoder_positions.build(states)
        self.decoder_norm.build(states)
        for layer in self.decoder_layers:
            layer.build(states, (None, None, backbone.hidden_dim))

    def logits(
        self, memory: Memory, states: Tensor, previous: Tensor, cursor: Tensor, depth: Tensor
    ) -> Tensor:
        """Scores each action: the symbols, and then the others."""
        raise NotImplementedError

    def _inputs(self, memory: Memory, others: Tensor) -> Tensor:
        """Returns the embeddings of the actions that are no symbols, by their index among those."""
        raise NotImplementedError

    def _remember(self, memory: Memory, encoded: Encoded) -> Memory:
        return memory

    def allowed(self, state: State, tokens: Tokens) -> Tensor:
        return self.grammar.allowed(state, tokens)

    def predict(self, tokens: Tokens, beam: int) -> Decoded:
        return decode(self, tokens, beam)

    def judge(
        self, choices: Sequence[int], tree: Tree, row: Row, tokenizer: Tokenizer
    ) -> list[bool]:
        """Judges the steps whose predicted prefix is right."""
        outcomes = []
        for choice, right in zip(choices, self.grammar.actions(tree, row, tokenizer), strict=False):
            outcomes.append(choice == right)
            if choice != right:
                break
        return outcomes

    def labelled_rows(self) -> dict[str, Sequence[str]]:
        weights = self.head.symbol_embeddings, self.head.symbol_bias
        return {weight.path: self.grammar.symbols for weight in weights}

    def noise_classes(self) -> tuple[int, Sequence[str]]:
        return self.sizes["vocabulary_size"], self.grammar.symbols

    def encode(
        self, ids: Tensor, lengths: Tensor, dropout: Dropout = no_dropout, dtype: str = "float32"
    ) -> Memory:
        encoded = self.read(ids, lengths, dropout, dtype)
        blocks = [Block(layer, dropout, dtype) for layer in self.decoder_layers]
        readers = [(block, block.read(encoded.packed, encoded.source)) for block in blocks]
        memory = Memory(encoded.states, encoded.source, encoded.copyable, readers)
        return self._remember(memory, encoded)

    def embed(self, memory: Memory, previous: Tensor, steps: Tensor) -> Tensor:
        """Returns the decoder's input for the `previous` actions (B, T) at the given steps."""
        num_symbols = len(self.grammar.symbols)
        symbols = ops.take(self.head.symbol_embeddings, ops.minimum(previous, num_symbols - 1), 0)
        others = self._inputs(memory, ops.maximum(previous - num_symbols, 0))
        inputs = ops.where((previous < num_symbols)[..., None], symbols, others)
        return self.decoder_norm(
            inputs + ops.take(self.decoder_positions.position_embeddings, steps, 0)
        )

    def forced(
        self, batch: dict[str, Tensor], dropout: Dropout = no_dropout, dtype: str = "float32"
    ) -> tuple[Tensor, Packing, Memory]:
        """Returns the packed state of every step, given the right actions before it."""
        memory = self.encode(batch["ids"], batch["lengths"], dropout, dtype)
        step = ops.arange(ops.shape(batch["previous"])[1])
        target = Packing(step < batch["steps"][:, None])
        packed = dropout(target.pack(self.embed(memory, batch["previous"], step)))
        for block, read in memory.readers:
            packed = block.decode(packed, target, read, memory.source)
        return packed, target, memory


def small_weights() -> keras.Initializer:
    return keras.initializers.TruncatedNormal(stddev=0.02)
