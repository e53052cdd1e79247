"""The network for trees: a decoder that generates labels and copies words."""

from collections.abc import Sequence

import keras
import numpy as np
from keras import ops

from loras_keras.backend import Tensor
from loras_keras.layers.copy_head import CopyHead
from loras_keras.parsing.backbones.backbone import Backbone
from loras_keras.parsing.data.trees.tree import Tree
from loras_keras.parsing.grammars.grammar import CLOSE
from loras_keras.parsing.grammars.top import TopGrammar
from loras_keras.parsing.networks.parser_network import Encoded, Target, TrainingStep, small_weights
from loras_keras.parsing.networks.seq2seq import Memory, Seq2Seq
from loras_keras.parsing.networks.tagging_head import (
    BEGINS,
    CONTINUES,
    TaggingHead,
    Tags,
    hints,
    tagging_losses,
)
from loras_keras.parsing.networks.transformer import Dropout, no_dropout
from loras_keras.parsing.settings import Settings
from loras_keras.parsing.tokenizers.rows import Row


class PointerGenerator(Seq2Seq):
    """One softmax covers the symbols and the utterance's positions (Rongali et al., 2020)."""

    grammar_class = TopGrammar

    def __init__(self, backbone: Backbone, grammar: TopGrammar, settings: Settings) -> None:
        super().__init__(backbone, grammar, settings)
        dtype, width = "float32", self.width
        encoded = (None, None, backbone.model.hidden_dim)
        self.copied_state = keras.layers.Dense(
            width, kernel_initializer=small_weights(), dtype=dtype, name="copied_state"
        )
        self.head = CopyHead(len(grammar.symbols), dtype=dtype, name="copy_head")
        self.tagger = None
        if settings.tagging:
            self.tagger = TaggingHead(grammar.first_slot, width, dtype=dtype, name="tagger")
        self.copied_state.build(encoded)
        self.head.build((None, None, width), encoded)
        if self.tagger is not None:
            self.tagger.build(encoded)

    def target(self, tree: Tree, row: Row, actions: Sequence[int]) -> Target:
        """Adds the grammar's state before each action, and the tags of the tokens."""
        num_symbols = len(self.grammar.symbols)
        labels, boundaries = np.zeros((2, len(row.ids)), np.int32)
        previous, cursor = num_symbols, 0
        states: list[tuple[int, int, int]] = []
        stack: list[int] = []
        for action in actions:
            states.append((previous, cursor, len(stack)))
            if action == CLOSE:
                stack.pop()
            elif action < num_symbols:
                stack.append(action)
            else:
                cursor = action - num_symbols
                if len(stack) > 1:
                    labels[cursor] = stack[-1 - len(stack) % 2]
                    boundaries[cursor] = CONTINUES if previous >= num_symbols else BEGINS
            previous = action
        return {
            **super().target(tree, row, actions),
            **dict(zip(("previous", "cursor", "depth"), np.array(states, np.int32).T, strict=True)),
            "labels": labels,
            "boundaries": boundaries,
        }

    def row_losses(self, step: TrainingStep) -> Tensor:
        batch, classes = step.batch, self.noise_classes()
        logits, tags = self.teach(batch, step.dropout, step.dtype)
        symbols = ops.arange(classes.num_tokens, classes.size, dtype="int32")
        symbols += ops.zeros_like(batch["ids"][:, :1])
        candidates = ops.concatenate([symbols, batch["ids"]], 1)
        losses = step.over_steps(step.smoothed(batch["actions"], logits, step.alpha, candidates))
        if tags is None:
            return losses
        of_intents, of_tokens = tagging_losses(
            tags, batch["actions"][:, 0], batch["labels"], batch["boundaries"]
        )
        return losses + (of_intents + step.over_tokens(of_tokens))

    def target_classes(self, target: Target) -> np.ndarray:
        classes = self.noise_classes()
        return np.r_[classes.num_tokens : classes.size, target["ids"]][target["actions"]]

    def num_candidates(self, num_tokens: int) -> int:
        return len(self.grammar.symbols) + num_tokens

    def _remember(self, memory: Memory, encoded: Encoded) -> Memory:
        tags, inputs = None, self.copied_state(memory.states)
        if self.tagger is not None:
            symbols = ops.convert_to_tensor(self.head.symbol_embeddings)
            tags = self.tagger(memory.states, symbols, memory.copyable)
        if self.family.has_decoder:  # which knows the token embeddings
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
