"""The parser's network: a BART encoder and decoder with a copy head."""

from typing import Any, NamedTuple

import keras
from keras import ops

from loras_keras.layers.copy_head import CopyHead
from loras_keras.models.backbones import sizes_of
from loras_keras.models.blocks import Block, Cache, Dropout, Packing, no_dropout
from loras_keras.models.grammar import TopGrammar
from loras_keras.models.tagging import TaggingHead, Tags, hints
from loras_keras.ops.backend import Tensor


class Memory(NamedTuple):
    """What the decoder needs to know of a batch of utterances."""

    states: Tensor  # (B, S, width)
    source: Packing
    copyable: Tensor  # (B, S): all but padding, <s> and </s>
    inputs: Tensor  # (B, S, width): the decoder's input after copying each position
    tags: Tags | None
    readers: list[tuple[Block, Cache]]  # each decoder layer, and what it attends to


class Network(keras.layers.Layer):
    """Takes over the layers of a keras-nlp BART backbone, and keeps its first decoder layers."""

    def __init__(self, backbone: Any, decoder_layers: int, grammar: TopGrammar, tagging: bool):
        dtype = "float32"
        super().__init__(dtype=dtype, name="network")
        self.grammar = grammar
        self.sizes = sizes_of(backbone)
        width = backbone.hidden_dim

        self.token_embedding = backbone.token_embedding
        self.encoder_positions = backbone.encoder_position_embedding
        self.encoder_norm = backbone.encoder_embeddings_layer_norm
        self.encoder_layers = list(backbone.encoder_transformer_layers)
        self.decoder_positions = backbone.decoder_position_embedding
        self.decoder_norm = backbone.decoder_embeddings_layer_norm
        self.decoder_layers = list(backbone.decoder_transformer_layers)[:decoder_layers]

        states = (None, None, width)
        self.copied_state = keras.layers.Dense(
            width,
            kernel_initializer=keras.initializers.TruncatedNormal(stddev=0.02),
            dtype=dtype,
            name="copied_state",
        )
        self.head = CopyHead(len(grammar.symbols), dtype=dtype, name="copy_head")
        self.tagger = (
            TaggingHead(grammar.first_slot, width, dtype=dtype, name="tagger") if tagging else None
        )
        self.copied_state.build(states)
        self.head.build(states, states)
        if self.tagger is not None:
            self.tagger.build(states)
        self.built = True

    def named_weights(self) -> dict[str, keras.Variable]:
        """The weights under the names that a model folder stores."""
        return {weight.path: weight for weight in self.weights}

    def freeze_encoder(self, layers: int) -> None:
        """Fixes the lowest encoder layers and all below them, so no gradient has to reach them."""
        below = [self.token_embedding, self.encoder_positions, self.encoder_norm]
        for layer in below + list(self.encoder_layers)[:layers]:
            layer.trainable = False

    def encode(
        self, ids: Tensor, lengths: Tensor, dropout: Dropout = no_dropout, dtype: str = "float32"
    ) -> Memory:
        position = ops.arange(ops.shape(ids)[1])[None, :]
        source = Packing(position <= lengths[:, None] + 1)
        copyable = (position > 0) & (position <= lengths[:, None])
        tokens = self.token_embedding(ids)
        packed = dropout(self.encoder_norm(tokens + self.encoder_positions(tokens)))
        packed = source.pack(packed)
        for layer in self.encoder_layers:
            packed = Block(layer, dropout, dtype).encode(packed, source)
        states = source.unpack(packed)
        tags = None
        if self.tagger is not None:
            tags = self.tagger(states, ops.convert_to_tensor(self.head.symbol_embeddings), copyable)
        blocks = [Block(layer, dropout, dtype) for layer in self.decoder_layers]
        readers = [(block, block.read(packed, source)) for block in blocks]
        return Memory(states, source, copyable, tokens + self.copied_state(states), tags, readers)

    def embed(self, memory: Memory, previous: Tensor, steps: Tensor) -> Tensor:
        """Returns the decoder's input for the `previous` actions (B, T) at the given steps."""
        num_symbols = self.head.num_symbols
        symbols = ops.take(self.head.symbol_embeddings, ops.minimum(previous, num_symbols - 1), 0)
        # A product with one-hot rows has a cheaper gradient than a gather.
        copied = ops.one_hot(ops.maximum(previous - num_symbols, 0), ops.shape(memory.inputs)[1])
        inputs = ops.where(
            (previous < num_symbols)[..., None], symbols, ops.matmul(copied, memory.inputs)
        )
        return self.decoder_norm(
            inputs + ops.take(self.decoder_positions.position_embeddings, steps, 0)
        )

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
        memory = self.encode(batch["ids"], batch["lengths"], dropout, dtype)
        previous = batch["previous"]
        step = ops.arange(ops.shape(previous)[1])
        target = Packing(step < batch["steps"][:, None])
        packed = dropout(target.pack(self.embed(memory, previous, step)))
        for block, read in memory.readers:
            packed = block.decode(packed, target, read, memory.source)
        states = target.unpack(packed)
        return self.logits(memory, states, previous, batch["cursor"], batch["depth"]), memory.tags
