"""What the networks with a decoder share."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import keras_nlp
from keras import ops

from loras_keras.backend import Tensor
from loras_keras.parsing.backbones.backbone import Backbone
from loras_keras.parsing.backbones.stack import Stack
from loras_keras.parsing.data.trees.tree import Tree
from loras_keras.parsing.decoded import Decoded
from loras_keras.parsing.grammars.decoding import GrammarState
from loras_keras.parsing.grammars.grammar import MAX_STEPS, Grammar
from loras_keras.parsing.networks.beam_search import beam_search
from loras_keras.parsing.networks.parser_network import (
    Encoded,
    NoiseClasses,
    ParserNetwork,
    mean_state,
    small_weights,
)
from loras_keras.parsing.networks.tagging_head import Tags
from loras_keras.parsing.networks.transformer import Block, Cache, Dropout, Packing, no_dropout
from loras_keras.parsing.settings import Settings
from loras_keras.parsing.tokenizers.rows import Row
from loras_keras.parsing.tokenizers.tokenizer import Tokens

_NEW_LAYERS, _NEW_WIDTH, _NEW_HEADS = 3, 256, 4
# At the rate of the heads, a new decoder's attention saturates and it stops reading its inputs.
_NEW_DECODER_RATE = 2.0
_IN_DECODER = re.compile(r"decoder/\d|copied_state/")


class Memory(NamedTuple):
    """What the decoder needs to know of a batch of utterances."""

    states: Tensor  # (B, S, width)
    source: Packing
    copyable: Tensor  # (B, S): all but padding, <s> and </s>
    readers: list[tuple[Block, Cache]]  # each decoder layer, and what it attends to
    inputs: Tensor = None  # (B, S, width): the decoder's input after copying each position
    tags: Tags | None = None


class Seq2Seq(ParserNetwork):
    """Keeps the first decoder layers of its backbone, or else adds new and narrow ones.

    A subclass adds `head`, which has `symbol_embeddings` and `symbol_bias`.
    """

    has_decoder = True
    head: Any

    def __init__(self, backbone: Backbone, grammar: Grammar, settings: Settings) -> None:
        super().__init__(backbone, grammar, settings)
        self.decoder = backbone.decoder() if backbone.has_decoder else _new_decoder(backbone)
        self.num_decoder_layers = len(self.decoder.layers)
        self.width = self.decoder.norm.gamma.shape[0]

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

    def predict(self, tokens: Tokens, beam: int, folds: Tensor | None = None) -> Decoded:
        memory = self.encode(tokens.ids, tokens.lengths)

        def next_logits(
            step: Tensor, state: GrammarState, live: Tensor, caches: list[Cache]
        ) -> tuple[Tensor, list[Cache]]:
            beams, extended = Packing(live), []
            x = beams.pack(self.embed(memory, state.previous, step))
            for (block, read), cache in zip(memory.readers, caches, strict=True):
                x, cache = block.step(x, beams, cache, read, memory.source)
                extended.append(cache)
            logits = self.logits(memory, beams.unpack(x), state.previous, state.cursor, state.depth)
            return logits, extended

        caches = [block.empty_cache(ops.shape(tokens.ids)[0], beam) for block, _ in memory.readers]
        decoded = beam_search(next_logits, caches, self.grammar, tokens, self.tokenizer, beam)
        return decoded._replace(vectors=mean_state(memory.states, memory.source))

    def judge(self, choices: Sequence[int], tree: Tree, row: Row) -> list[bool]:
        """Judges the steps whose predicted prefix is right."""
        actions = self.grammar.actions(tree, row, self.tokenizer)
        outcomes = []
        for choice, right in zip(choices, actions, strict=False):
            outcomes.append(choice == right)
            if choice != right:
                break
        return outcomes

    def labelled_rows(self) -> dict[str, Sequence[str]]:
        weights = self.head.symbol_embeddings, self.head.symbol_bias
        return {weight.path: self.grammar.symbols for weight in weights}

    def noise_classes(self) -> NoiseClasses:
        return NoiseClasses(self.token_embedding.input_dim, self.grammar.symbols)

    def learning_rate_factors(self) -> dict[str, float]:
        if self.family.has_decoder:
            return {}
        factors = super().learning_rate_factors()
        return factors | dict.fromkeys(filter(_IN_DECODER.match, factors), _NEW_DECODER_RATE)

    def use_pretrained_embeddings(self) -> None:
        """Where the decoder knows the tokens, a symbol starts as the mean of those in its name."""
        super().use_pretrained_embeddings()
        if self.family.has_decoder:
            self.head.symbol_embeddings.assign(self.name_embeddings(self.grammar.symbols))

    def transformer_weights(self) -> dict[str, keras.Variable]:
        return super().transformer_weights() | self.decoder.named_weights("decoder")

    def encode(
        self, ids: Tensor, lengths: Tensor, dropout: Dropout = no_dropout, dtype: str = "float32"
    ) -> Memory:
        encoded = self.read(ids, lengths, dropout, dtype)
        blocks = [Block(layer, dropout, dtype) for layer in self.decoder.layers]
        readers = [(block, block.read(encoded.packed, encoded.source)) for block in blocks]
        memory = Memory(encoded.states, encoded.source, encoded.copyable, readers)
        return self._remember(memory, encoded)

    def embed(self, memory: Memory, previous: Tensor, steps: Tensor) -> Tensor:
        """Returns the decoder's input for the `previous` actions (B, T) at the given steps."""
        num_symbols = len(self.grammar.symbols)
        symbols = ops.take(self.head.symbol_embeddings, ops.minimum(previous, num_symbols - 1), 0)
        others = self._inputs(memory, ops.maximum(previous - num_symbols, 0))
        inputs = ops.where((previous < num_symbols)[..., None], symbols, others)
        return self.decoder.norm(
            inputs + ops.take(self.decoder.positions.position_embeddings, steps, 0)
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


def _new_decoder(backbone: Backbone) -> Stack:
    encoder_width = backbone.model.hidden_dim
    width = min(_NEW_WIDTH, encoder_width // 12 * _NEW_HEADS)
    positions = keras_nlp.layers.PositionEmbedding(MAX_STEPS, small_weights(), dtype="float32")
    norm = keras.layers.LayerNormalization(epsilon=1e-5, dtype="float32")
    layers = [
        keras_nlp.layers.TransformerDecoder(
            4 * width,
            _NEW_HEADS,
            activation="gelu",
            kernel_initializer=small_weights(),
            dtype="float32",
        )
        for _ in range(backbone.decoder_layers or _NEW_LAYERS)
    ]
    positions.build((None, None, width))
    norm.build((None, None, width))
    for layer in layers:
        layer.build((None, None, width), (None, None, encoder_width))
    return Stack(positions, norm, layers)
