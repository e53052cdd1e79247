"""The network for trees: a decoder that generates labels and copies words."""

from typing import Any

import keras
from keras import ops

from loras_keras.backend import Tensor
from loras_keras.layers.copy_head import CopyHead
from loras_keras.parsing.grammars.top import TopGrammar
from loras_keras.parsing.networks.parser_network import Encoded
from loras_keras.parsing.networks.seq2seq import Memory, Seq2Seq, small_weights
from loras_keras.parsing.networks.tagging_head import TaggingHead, Tags, hints
from loras_keras.parsing.networks.transformer import Dropout, no_dropout


class Network(Seq2Seq):
    """One softmax covers the symbols and the utterance's positions (Rongali et al., 2020)."""

    def __init__(self, backbone: Any, decoder_layers: int, grammar: TopGrammar, tagging: bool):
        super().__init__(backbone, decoder_layers, grammar)
        dtype, width = "float32", self.width
        encoded = (None, None, backbone.hidden_dim)
        self.copied_state = keras.layers.Dense(
            width, kernel_initializer=small_weights(), dtype=dtype, name="copied_state"
        )
        self.head = CopyHead(len(grammar.symbols), dtype=dtype, name="copy_head")
        self.tagger = (
            TaggingHead(grammar.first_slot, width, dtype=dtype, name="tagger") if tagging else None
        )
        self.copied_state.build(encoded)
        self.head.build((None, None, width), encoded)
        if self.tagger is not None:
            self.tagger.build(encoded)

    def _decoder(self) -> list[Any]:
        return [*super()._decoder(), self.copied_state]

    def _remember(self, memory: Memory, encoded: Encoded) -> Memory:
        tags, inputs = None, self.copied_state(memory.states)
        if self.tagger is not None:
            symbols = ops.convert_to_tensor(self.head.symbol_embeddings)
            tags = self.tagger(memory.states, symbols, memory.copyable)
        if self.family == "bart":  # whose decoder knows the token embeddings
            inputs = encoded.tokens + inputs
        return memory._replace(inputs=inputs, tags=tags)

    def _inputs(self, memory: Memory, others: Tensor) -> Tensor:
        # A product with one-hot rows has a cheaper gradient than a gather.
        return ops.matmul(ops.one_hot(others, ops.shape(memory.inputs)[1]), memory.inputs)

    def logits(
        self, memory: Memory, states: Tensor, previous: Tensor, cursor: Tensor, depth: Tensor
    ) -> Tensor:
        logits = self.head(states, memory.states, mask=memory.copyable)
        if memory.tags is None:
            return logits
        return logits + hints(memory.tags, previous, cursor, depth, self.grammar.ordered)

    def teach(
        self, batch: dict[str, Tensor], dropout: Dropout = no_dropout, dtype: str = "float32"
    ) -> tuple[Tensor, Tags | None]:
        """Returns the logits of every step, given the right actions before it, and the tags."""
        packed, target, memory = self.forced(batch, dropout, dtype)
        before = batch["previous"], batch["cursor"], batch["depth"]
        return self.logits(memory, target.unpack(packed), *before), memory.tags
