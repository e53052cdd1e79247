"""What the taggers share: an intent for each row, and a BIO tag for each word."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from loras_keras.backend import Tensor
from loras_keras.errors import InputError
from loras_keras.parsing.backbones.backbone import Backbone
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.lexicon import Lexicon
from loras_keras.parsing.data.trees.tree import Tree, full_name
from loras_keras.parsing.decoded import Decoded
from loras_keras.parsing.grammars.grammar import CLOSE
from loras_keras.parsing.grammars.top import TopGrammar
from loras_keras.parsing.grammars.top_choices import NO_TAG, judge_tags, tags_of
from loras_keras.parsing.networks.crf import best_valid_tags
from loras_keras.parsing.networks.known_values import KnownValues
from loras_keras.parsing.networks.parser_network import ParserNetwork, Target
from loras_keras.parsing.settings import Settings
from loras_keras.parsing.tokenizers.rows import Row
from loras_keras.parsing.tokenizers.tokenizer import Tokens

_UNUSUAL_SLOT = -2.0  # added to the logit of each word
_BARRED = -50.0


class TaggingNetwork(ParserNetwork):
    """Tag 0 is `O`, and each slot then has its `B` and its `I`.

    The tags are returned as the actions of a decoder, so all that follows is shared.
    """

    grammar_class = TopGrammar

    def __init__(self, backbone: Backbone, grammar: TopGrammar, settings: Settings) -> None:
        super().__init__(backbone, grammar, settings)
        self.constrained = settings.constrained
        self.use_lexicon(Lexicon())

    @classmethod
    def check(
        cls, family: type[Backbone], grammar: TopGrammar, examples: Sequence[Example]
    ) -> None:
        """Refuses trees that tags cannot write."""
        advice = "use the network span_parser or pointer_generator"
        for row in examples:
            if any(isinstance(child, Tree) for slot in row.tree.slots for child in slot.children):
                raise InputError(
                    f"{row.origin or row.utterance[:40]}: a slot holds an intent, but a tagger "
                    f"gives each word only one tag; {advice}"
                )
        if not grammar.ordered or grammar.loose_words != grammar.complete:
            raise InputError(
                "a tagger writes slots in the utterance's order, with all or none of the words "
                f"between them, and these trees differ; pass --set form=decoupled, or {advice}"
            )

    def use_lexicon(self, lexicon: Lexicon) -> None:
        self.known_values = KnownValues(lexicon, self.grammar.symbols[self.grammar.first_slot :])

    def judge(self, choices: Sequence[int], tree: Tree, row: Row) -> list[bool]:
        return judge_tags(choices, tree, row, self.grammar)

    def target(self, tree: Tree, row: Row, actions: Sequence[int]) -> Target:
        return super().target(tree, row, actions) | {"tags": tags_of(tree, row, self.grammar)}

    def target_classes(self, target: Target) -> np.ndarray:
        return target["tags"][target["tags"] != NO_TAG]

    def look_up(self, tokens: Tokens) -> dict[str, Tensor]:
        return self.known_values.look_up(tokens)

    def look_up_specs(self) -> dict[str, tf.TensorSpec]:
        return self.known_values.specs()

    def decode(
        self,
        starts: Tensor,
        intents: Tensor,
        logits: Tensor,
        vectors: Tensor,
        reaches: Tensor | None = None,
    ) -> Decoded:
        """Takes the logits of the intents (B, intents) and of the tags (B, S, tags).

        Without constraints each word gets its best tag, and an `I` that continues nothing begins a
        slot.
        """
        intents, real, first = tf.nn.log_softmax(intents), starts >= 0, begins_word(starts)
        intent, intent_log_p = (
            tf.argmax(intents, 1, tf.int32)[:, None],
            tf.reduce_max(intents, 1)[:, None],
        )
        bonus = (
            tf.zeros_like(logits) if reaches is None else self.known_values.bonus(starts, reaches)
        )
        if constrains := self.constrained and self.grammar.has_slots:
            logits = self._constrained(logits, bonus, intent)
            tags = best_valid_tags(logits, first)
        else:
            logits += bonus
            tags = tf.argmax(logits, 2, tf.int32)
        log_p = tf.where(first, tf.gather(tf.nn.log_softmax(logits), tags, batch_dims=2), 0.0)
        # Each token takes the tag of its word.
        words = tf.cumsum(tf.cast(first, tf.int32), axis=1)
        of_words = tf.pad(_kept(first, tags, 0), [[0, 0], [1, 0]])
        tags = tf.where(real, tf.gather(of_words, words, batch_dims=1), 0)
        whole = self._joined(tags, bonus) if constrains and self.grammar.strict else tags
        return Decoded(
            *self._actions(intent + 1, intent_log_p, whole, log_p, first, real),
            intents,
            tf.concat([intent, _kept(first, tags, -1)], 1),
            tf.concat([intent_log_p, _kept(first, log_p, 0.0)], 1),
            vectors,
        )

    def _constrained(self, logits: Tensor, bonus: Tensor, intent: Tensor) -> Tensor:
        """Discourages the slots that the intent never had, and bars them if it never had any."""
        grammar = self.grammar
        usual = grammar.usual_slots[:, grammar.first_slot :].repeat(2, axis=1)
        priors = np.where(usual, 0, _UNUSUAL_SLOT).astype(np.float32)
        priors[np.isin(grammar.intents, grammar.slotless_intents)] = _BARRED
        priors = tf.gather(np.pad(priors, [(0, 0), (1, 0)]), intent)
        if grammar.strict:  # a pattern such as five digits matches under any intent
            bonus = tf.where(priors < 0, tf.minimum(bonus, -_UNUSUAL_SLOT), bonus)
        return logits + bonus + priors

    def _joined(self, tags: Tensor, bonus: Tensor) -> Tensor:
        """Makes one slot of `[New] [York]`, unless rows had such pairs or a table lists both."""
        grammar = self.grammar
        single = [label not in grammar.adjacent_slots for label in grammar.symbols]
        may_join = np.r_[False, np.outer(single[grammar.first_slot :], [True, False]).ravel() > 0]
        listed = tf.gather(bonus, tags, batch_dims=2) > 0
        joins = tf.gather(may_join, tags) & ~(listed & tf.roll(listed, 1, axis=1))
        return tags + tf.cast(joins, tf.int32)  # an `I` that continues nothing begins a slot

    def _actions(
        self,
        intent: Tensor,
        intent_log_p: Tensor,
        tags: Tensor,
        log_p: Tensor,
        first: Tensor,
        real: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """At each token a slot may close, another open, and the token be copied.

        A tag's log-probability goes to the action that it causes, and else to the last bracket.
        """
        grammar = self.grammar
        slot = tf.where(tags > 0, grammar.first_slot + (tags - 1) // 2, CLOSE)
        before = tf.roll(slot, 1, axis=1)
        opens = first & (tags > 0) & ((tags % 2 == 1) | (slot != before))
        closes = (before != CLOSE) & (opens | (tags == 0))
        copies = (tags > 0) | (real & grammar.complete)
        position = len(grammar.symbols) + tf.range(tf.shape(tags)[1]) + tf.zeros_like(tags)
        causes = closes & ~opens, opens, copies & ~opens & ~closes
        rest = tf.reduce_sum(tf.where(copies | closes, 0.0, log_p), 1, keepdims=True)

        def joined(start: Tensor, three: Sequence[Tensor], end: Tensor) -> Tensor:
            shape = [tf.shape(tags)[0], 3 * tf.shape(tags)[1]]
            return tf.concat([start, tf.reshape(tf.stack(three, 2), shape), end], 1)

        always = tf.ones_like(intent, tf.bool)
        taken = joined(always, [closes, opens, copies], always)
        actions = joined(intent, [tf.zeros_like(slot), slot, position], tf.zeros_like(intent))
        shares = joined(intent_log_p, [tf.where(cause, log_p, 0.0) for cause in causes], rest)
        return _kept(taken, actions, -1), _kept(taken, shares, 0.0)


def begins_word(starts: Tensor) -> Tensor:
    return (starts >= 0) & (starts != tf.roll(starts, 1, axis=1))


def tag_names(grammar: TopGrammar) -> list[str]:
    slots = map(full_name, grammar.symbols[grammar.first_slot :])
    return ["O", *(f"{kind}-{name}" for name in slots for kind in "BI")]


def _kept(mask: Tensor, values: Tensor, filler: float) -> Tensor:
    """Moves each row's marked values to its front, as a ragged tensor would, which ONNX lacks."""
    most = tf.reduce_max(tf.reduce_sum(tf.cast(mask, tf.int32), 1))
    order = tf.math.top_k(tf.cast(mask, tf.int32), most).indices
    return tf.gather(tf.where(mask, values, filler), order, batch_dims=1)
