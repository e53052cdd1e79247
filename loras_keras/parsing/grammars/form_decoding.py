"""The rules of logical forms, in TensorFlow ops."""

import re
from typing import Any

import tensorflow as tf

from loras_keras.backend import Tensor
from loras_keras.parsing.data.trees.tree import MAX_DEPTH
from loras_keras.parsing.grammars.decoding import Decoding, GrammarState, SlotConfidence
from loras_keras.parsing.grammars.grammar import CLOSE
from loras_keras.parsing.grammars.logical_forms import PLAIN, SPACE, FormGrammar
from loras_keras.parsing.tokenizers.tokenizer import Tokenizer, Tokens


class FormDecoding(Decoding):
    grammar: FormGrammar

    def render(
        self,
        actions: Tensor,
        texts: Tensor,
        tokens: Tokens,
        tokenizer: Any,
        slot_confidence: SlotConfidence,
    ) -> dict[str, Tensor]:
        count = len(self.grammar.symbols) + tokenizer.size
        spellings = ["", *(self.grammar.spelling(action, tokenizer) for action in range(count))]
        joined = tf.strings.reduce_join(tf.gather(tf.constant(spellings), actions + 1), 1)
        return {"tree": tf.strings.regex_replace(joined, "^ ", "")}

    def start(self, tokens: Tokens, width: int) -> GrammarState:
        """Here `brackets` counts the steps, and nothing is copied."""
        zeros = tf.zeros([tf.shape(tokens.ids)[0], width], tf.int32)
        return GrammarState(
            zeros + CLOSE, zeros, zeros, zeros, tf.zeros_like(zeros[..., None], tf.bool)
        )

    def advance(self, state: GrammarState, action: Tensor) -> GrammarState:
        change = tf.where(action == CLOSE, -1, tf.cast(action < self.grammar.first_atom, tf.int32))
        depth = tf.maximum(state.depth + change, 0)
        return state._replace(previous=action, depth=depth, brackets=state.brackets + 1)

    def allowed(self, state: GrammarState, tokens: Tokens, tokenizer: Tokenizer) -> Tensor:
        size, vocabulary = len(self.grammar.symbols), tokenizer.vocabulary
        previous, depth = state.previous[..., None], state.depth[..., None]
        room = (
            self.grammar.max_steps - state.brackets[..., None] - depth > 1
        )  # to open and to close
        after_space = previous == size + vocabulary.index(SPACE)
        symbol, inside = tf.range(size), (depth > 0) & ~after_space
        opens = (depth == 0) | (inside & room & (depth < MAX_DEPTH))
        symbols = tf.where(symbol < self.grammar.first_atom, opens, inside & room)
        symbols = tf.where(symbol == CLOSE, inside, symbols)
        begins = [
            token == SPACE or bool(re.fullmatch(SPACE + PLAIN.pattern, token))
            for token in vocabulary
        ]
        goes_on = [bool(PLAIN.fullmatch(token)) for token in vocabulary]
        spelling = (previous >= size) & (room | after_space)
        words = (tf.constant(begins) & inside & room) | (tf.constant(goes_on) & spelling)
        return tf.concat([symbols, words], axis=-1)
