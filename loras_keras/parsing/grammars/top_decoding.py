"""The rules of intents and slots, in TensorFlow ops."""

import tensorflow as tf

from loras_keras.backend import Tensor
from loras_keras.parsing.data.limits import MAX_TOKENS
from loras_keras.parsing.grammars import top_text
from loras_keras.parsing.grammars.decoding import Decoding, GrammarState, SlotConfidence
from loras_keras.parsing.grammars.grammar import CLOSE, MAX_STEPS
from loras_keras.parsing.grammars.top import TopGrammar
from loras_keras.parsing.tokenizers.tokenizer import Tokenizer, Tokens

_MAX_BRACKETS = (MAX_STEPS - MAX_TOKENS) // 2


class TopDecoding(Decoding):
    grammar: TopGrammar

    def render(
        self,
        actions: Tensor,
        texts: Tensor,
        tokens: Tokens,
        tokenizer: Tokenizer,
        slot_confidence: SlotConfidence,
    ) -> dict[str, Tensor]:
        steps = top_text.read_steps(actions, tokens, len(self.grammar.symbols))
        slots = top_text.find_slots(steps, self.grammar.symbols)
        confidences = slot_confidence(slots.opened[:, 0], slots.steps)
        return {
            "tree": top_text.trees(texts, steps, self.grammar.symbols),
            "intent": top_text.intents(steps, self.grammar.symbols),
            "slots": top_text.slots(texts, steps, self.grammar.symbols, slots, confidences),
        }

    def start(self, tokens: Tokens, width: int) -> GrammarState:
        zeros = tf.zeros([tf.shape(tokens.ids)[0], width], tf.int32)
        used = tf.tile((tokens.starts < 0)[:, None, :], [1, width, 1])
        return GrammarState(zeros + len(self.grammar.symbols), zeros, zeros, zeros, used)

    def advance(self, state: GrammarState, action: Tensor) -> GrammarState:
        copies = action >= len(self.grammar.symbols)
        opens = tf.cast(~copies & (action != CLOSE), tf.int32)
        cursor = tf.where(copies, action - len(self.grammar.symbols), state.cursor)
        position = tf.range(tf.shape(state.used)[-1])
        passed = (
            position <= cursor[..., None] if self.grammar.ordered else position == cursor[..., None]
        )
        depth = tf.maximum(state.depth + opens - tf.cast(action == CLOSE, tf.int32), 0)
        return GrammarState(action, cursor, depth, state.brackets + opens, state.used | passed)

    def allowed(self, state: GrammarState, tokens: Tokens, tokenizer: Tokenizer) -> Tensor:
        previous, cursor, depth, brackets = (x[..., None] for x in state[:4])
        at_root = depth == 0
        in_intent = depth % 2 == 1
        in_slot = ~at_root & ~in_intent
        copied = ~at_root & (previous >= len(self.grammar.symbols))
        empty = (previous != CLOSE) & (previous < len(self.grammar.symbols))

        is_next = tf.range(tf.shape(state.used)[-1]) == cursor + 1
        begins_word = (tokens.starts != tf.roll(tokens.starts, 1, axis=1))[:, None, :]
        adjacent = ~state.used & is_next
        fresh = (adjacent if self.grammar.complete else ~state.used) & begins_word
        words_left = tf.reduce_any(fresh, axis=-1, keepdims=True)
        mid_word = copied & tf.reduce_any(adjacent & ~begins_word, axis=-1, keepdims=True)

        copy = tf.where(mid_word | (in_slot & copied), adjacent, fresh)
        has_words = self.grammar.loose_words & ((depth > 1) | self.grammar.root_words)
        copy &= in_slot | (in_intent & has_words)

        budget = tf.minimum(2 * tokens.lengths + 2 * self.grammar.max_depth, _MAX_BRACKETS)[
            :, None, None
        ]
        room = tf.minimum(self.grammar.max_depth - depth, budget - brackets)
        close = ~at_root & ~(in_slot & empty)
        if self.grammar.complete:
            close &= ~empty & ~((depth == 1) & words_left)
            intent, slot = in_slot & words_left, in_intent & words_left
        else:
            # Without words left, a slot can still hold an empty intent.
            intent, slot = in_slot, in_intent & (words_left | (room > 1))
        intent, slot = at_root | (intent & (room > 0)), slot & (room > 0)

        symbol = tf.range(len(self.grammar.symbols))
        generate = tf.where(
            symbol == CLOSE, close, tf.where(symbol < self.grammar.first_slot, intent, slot)
        )
        return tf.concat([generate & ~mid_word, copy], axis=-1)
