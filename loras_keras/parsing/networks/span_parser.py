"""One fine-tuned encoder with a CRF over labelled spans, for flat and nested trees."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import tensorflow as tf

from loras_keras.backend import Tensor, has_static_shapes
from loras_keras.callbacks import alpha_schedule
from loras_keras.errors import InputError
from loras_keras.parsing.backbones.backbone import Backbone
from loras_keras.parsing.confidence import ConfidencePrior
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.lexicon import Lexicon
from loras_keras.parsing.data.trees.tree import Tree
from loras_keras.parsing.decoded import SPANS_AT_ONCE, Decoded
from loras_keras.parsing.grammars.grammar import CLOSE
from loras_keras.parsing.grammars.top import TopGrammar
from loras_keras.parsing.grammars.top_choices import judge_spans
from loras_keras.parsing.grammars.top_spans import numbered, why_no_spans, word_spans, words_of
from loras_keras.parsing.networks.known_values import KnownValues
from loras_keras.parsing.networks.parser_network import (
    SMALL_DATA,
    Encoded,
    NoiseClasses,
    ParserNetwork,
    Target,
    TrainingStep,
    mean_state,
)
from loras_keras.parsing.networks.span_chains import ChainCrf
from loras_keras.parsing.networks.span_scorer import WIDTH, LabelVectors, SpanGrid, SpanScorer
from loras_keras.parsing.networks.span_writer import FoundSpans, SpanWriter
from loras_keras.parsing.networks.tagging_network import begins_word
from loras_keras.parsing.settings import Settings
from loras_keras.parsing.tokenizers.rows import Row
from loras_keras.parsing.tokenizers.tokenizer import Tokens

_UNUSUAL_SLOT, _BARRED = -3.0, -50.0  # added to a logit
# A value that the network has not seen scores lower than those it has. Without a margin in
# training, it would often lose to no slot at all.
_MARGIN, _MARGIN_A_WORD, _MOST_MARGIN = 2.0, 0.5, 6.0
_LABEL_WEIGHT = 0.5  # of the loss of a right span's label, where the other two terms have 1
_ONE_WORD_OFF = ((-1, 1), (1, -1), (0, 1), (0, -1))  # changes of a span's start and width
_OF_KNOWN = 2.0  # times a tagger's bonus for a known value, since spans' scores lie further apart
_OF_WORDS = 0.7  # of the vector for `in_scope`: fine-tuning forgets the words that no intent needs

# Fitted to the validation rows of SNIPS, ATIS, MASSIVE and TOPv2, under the default smoothing.
_PRIOR = ConfidencePrior(
    tree=(-1.25, 0.0, -0.6, 0.0),
    slotless=(-0.8, -0.2, -0.2, 0.0),
    slot=(-0.9, -0.25, -0.25, 0.0),
    rows=25,
    early_logits=1.4,
    early_doubts=0.6,
)
_SMOOTHING_OF_PRIOR = {
    "smoothing": "uniform",
    "alpha": 0.1,
    "final_alpha": alpha_schedule.FINAL,
    "boundary_alpha": 0.1,
}


class _Reading(NamedTuple):
    """What the spans of a batch are scored from."""

    states: Tensor  # (B, S, width)
    lengths: Tensor  # (B,)
    words: Tensor  # (B, S): the word of each token, from 0, or −1 for a token of none
    sentence: Tensor  # (B, width)
    intent: Tensor  # (B,)


class SpanParser(ParserNetwork):
    """Reads the root intent from the mean state, and then finds the best set of spans under it.

    The spans are returned as the actions of a decoder, so all that follows is shared.
    """

    grammar_class = TopGrammar
    converts_to_onnx = True
    default_smoothing: ClassVar = {"boundary_alpha": 0.1}

    def __init__(self, backbone: Backbone, grammar: TopGrammar, settings: Settings) -> None:
        super().__init__(backbone, grammar, settings)
        self.constrained, self.boundary_alpha = settings.constrained, settings.boundary_alpha or 0
        width, labels, chains = backbone.model.hidden_dim, grammar.symbols[1:], grammar.spans.chains
        self.intent_head = LabelVectors(labels[: len(grammar.intents)], width, width, "intent_head")
        self.label_head = LabelVectors(labels, width, WIDTH, "label_head")
        self.scorer = SpanScorer([" ".join(chain) for chain in chains], width)
        self.crf = ChainCrf(grammar.spans)
        self.writer = SpanWriter(grammar.spans, grammar.symbols, grammar.loose_words)
        self._is_root = np.isin(self.intent_head.labels, grammar.spans.roots)
        self._has_label = np.array([[*map(c.count, labels)] for c in chains], np.float32)
        if settings.model_dump(include={*_SMOOTHING_OF_PRIOR}) == _SMOOTHING_OF_PRIOR:
            self.confidence_prior = _PRIOR
        self.use_lexicon(Lexicon())

    @classmethod
    def check(
        cls, family: type[Backbone], grammar: TopGrammar, examples: Sequence[Example]
    ) -> None:
        """Refuses trees that spans cannot write."""
        if not grammar.has_slots:
            raise InputError("no row has a slot for spans to find; use the network sentence_tagger")
        for row in examples:
            if fault := why_no_spans(
                row.tree, row.utterance, grammar.spans.root_words, grammar.loose_words
            ):
                raise InputError(
                    f"{row.origin or row.utterance[:40]}: {fault}, which spans cannot write; use "
                    "the network pointer_generator, as bart-fast does"
                )

    @classmethod
    def default_settings(cls, rows: int) -> dict[str, Any]:
        """The more rows there are, the less often each must be seen."""
        of_small_data = {"augment": 0.5, "dropout": 0.2, "rejoin": True}
        defaults = {"epochs": max(round(450 / rows**0.5), 3), "masking": 0.05, "marks": 0.2}
        return defaults | (of_small_data if rows < SMALL_DATA else {})

    def use_lexicon(self, lexicon: Lexicon) -> None:
        self.known_values = KnownValues(lexicon, self.grammar.symbols[self.grammar.first_slot :])

    def use_pretrained_embeddings(self) -> None:
        """A label's name is the mean of its tokens, without what all tokens share."""
        super().use_pretrained_embeddings()
        names = self.name_embeddings(self.label_head.labels)
        names -= self.token_embedding.embeddings.numpy().mean(0)
        names /= np.linalg.norm(names, axis=1, keepdims=True)
        self.label_head.names.assign(names)
        self.intent_head.names.assign(names[: len(self.intent_head.labels)])

    def judge(self, choices: Sequence[int], tree: Tree, row: Row) -> list[bool]:
        return judge_spans(choices, tree, row, self.grammar)

    def target(self, tree: Tree, row: Row, actions: Sequence[int]) -> Target:
        """Padding is 0, so words count from 1. A last span of width 0 keeps no vector empty."""
        starts, widths, chains = np.array(
            [*word_spans(tree, row, self.grammar.spans), (0, 0, 0)], np.int32
        ).T
        spans = {"span_starts": starts, "span_widths": widths, "span_chains": chains}
        return super().target(tree, row, actions) | spans | {"words": 1 + words_of(row)}

    def row_losses(self, step: TrainingStep) -> Tensor:
        """Adds the smoothed losses of the intent and of each span's label, and the CRF's loss."""
        batch, first_intent = step.batch, 1 + len(self.scorer.chains)
        encoded = self.read(batch["ids"], batch["lengths"], step.dropout, step.dtype)
        states, intent = step.dropout(encoded.states), batch["actions"][:, 0] - 1
        sentence, words = mean_state(states, encoded.source), batch["words"] - 1
        classes = tf.range(self.noise_classes().size) + tf.zeros_like(intent)[:, None]
        # Noise on an intent that is barred would teach the network to overcome the bar.
        roots = np.flatnonzero(self._is_root)
        of_intent = step.smoothed(
            tf.gather(np.cumsum(self._is_root, dtype=np.int32) - 1, intent)[:, None],
            tf.gather(self._intent_logits(sentence), roots, axis=1)[:, None],
            step.alpha,
            tf.gather(classes, first_intent + roots, axis=1),
        )

        counts = tf.reduce_max(words, 1) + 1
        size = tf.shape(words)[1] - 2 if has_static_shapes() else tf.reduce_max(counts)
        grid = SpanGrid(counts, size)
        reading = _Reading(states, batch["lengths"], words, sentence, intent)
        logits = self._span_logits(reading, grid)
        starts, widths, chains = batch["span_starts"], batch["span_widths"], batch["span_chains"]
        own = tf.pad(grid.pick(logits, starts, widths), [[0, 0], [0, 0], [1, 0]])  # 0: no label
        of_labels = step.smoothed(1 + chains, own, step.alpha, classes[:, :first_intent])
        of_labels = tf.reduce_sum(tf.where(widths > 0, of_labels, 0.0), 1)
        of_tree = self._tree_losses(logits, grid, starts, widths, chains, step.smoothing_left)
        return of_intent[:, 0] + _LABEL_WEIGHT * of_labels + of_tree

    def look_up(self, tokens: Tokens) -> dict[str, Tensor]:
        return self.known_values.look_up(tokens)

    def look_up_specs(self) -> dict[str, tf.TensorSpec]:
        return self.known_values.specs()

    def heads(self, encoded: Encoded, starts: Tensor, folds: Tensor, **found: Tensor) -> Decoded:
        """Each span's action gets the span's log marginal.

        The last bracket gets what is then missing from the tree's log-probability.
        """
        words = tf.where(starts >= 0, tf.cumsum(tf.cast(begins_word(starts), tf.int32), 1) - 1, -1)
        lengths = tf.reduce_sum(tf.cast(encoded.copyable, tf.int32), 1)
        bonus = self.known_values.bonus(starts, found["reaches"]) if found else None
        sentence = mean_state(encoded.states, encoded.source)
        intents = tf.nn.log_softmax(self._intent_logits(sentence))
        intent, of_intent = tf.argmax(intents, 1, tf.int32), tf.reduce_max(intents, 1, True)
        reading = _Reading(encoded.states, lengths, words, sentence, intent)
        find = self._find_spans if encoded.source.keeps_padding else self._find_by_length
        spans, of_tree = find(reading, bonus)
        most = tf.reduce_max(tf.reduce_sum(tf.sign(spans.widths), 1))
        spans = FoundSpans(*(x[:, : most + 1] for x in spans))

        # Spans that mostly come together are together likelier than their product.
        product = tf.reduce_sum(spans.log_probabilities, 1, True)
        scale = tf.where(product < of_tree, of_tree / tf.minimum(product, -1e-30), 1.0)
        scaled = spans._replace(log_probabilities=spans.log_probabilities * scale)
        actions, shares = self.writer.actions(scaled, words)
        actions = tf.pad(actions, [[0, 0], [0, 1]], constant_values=-1)
        is_end = tf.equal(tf.cumsum(tf.cast(actions < 0, tf.int32), 1), 1)
        rest = tf.minimum(of_tree - tf.reduce_sum(shares, 1, True), 0)
        choices = tf.where(spans.widths > 0, numbered(*spans[:3]), -1)
        of_words = mean_state(encoded.tokens, encoded.source)
        return Decoded(
            tf.concat([1 + intent[:, None], tf.where(is_end, CLOSE, actions)], 1),
            tf.concat([of_intent, tf.where(is_end, rest, tf.pad(shares, [[0, 0], [0, 1]]))], 1),
            intents,
            tf.concat([intent[:, None], choices], 1),
            tf.concat([of_intent, spans.log_probabilities], 1),
            tf.math.l2_normalize(sentence, 1) + _OF_WORDS * tf.math.l2_normalize(of_words, 1),
        )

    def noise_classes(self) -> NoiseClasses:
        """An intent that is also a chain by itself is another class there."""
        chains = (
            f"{c} in a slot" if c in self.intent_head.labels else c for c in self.scorer.chains
        )
        return NoiseClasses(0, ["O", *chains, *self.intent_head.labels])

    def target_classes(self, target: Target) -> np.ndarray:
        return np.r_[1 + target["span_chains"][:-1], len(self.scorer.chains) + target["actions"][0]]

    def labelled_rows(self) -> dict[str, Sequence[str]]:
        heads = self.intent_head, self.label_head
        rows = {weight.path: head.labels for head in heads for weight in (head.names, head.rows)}
        return rows | {self.scorer.bias.path: self.scorer.chains}

    def _intent_logits(self, sentence: Tensor) -> Tensor:
        """An intent that only ever stood in a slot is no root."""
        logits = tf.matmul(sentence, self.intent_head.vectors(), transpose_b=True)
        return logits + np.where(self._is_root, 0, _BARRED).astype(np.float32)

    def _span_logits(self, reading: _Reading, grid: SpanGrid) -> Tensor:
        """Returns (N, chains). A word is the mean of its tokens, and a row's ends are words too."""
        position, end = tf.range(tf.shape(reading.words)[1]), reading.lengths[:, None] + 1
        places = tf.where(position < end, reading.words + 1, -1)
        places = tf.where(tf.equal(position, end), grid.counts[:, None] + 1, places)
        members = tf.cast(tf.equal(places[:, None], tf.range(grid.size + 2)[:, None]), tf.float32)
        words = tf.matmul(members / tf.maximum(tf.reduce_sum(members, 2, True), 1), reading.states)
        labels = self.label_head.vectors()
        intent, chains = tf.gather(labels, reading.intent), tf.matmul(self._has_label, labels)
        return self.scorer.logits(words, reading.sentence, intent, chains, grid)

    def _tree_losses(
        self,
        logits: Tensor,
        grid: SpanGrid,
        starts: Tensor,
        widths: Tensor,
        chains: Tensor,
        smoothing_left: Tensor = 1.0,
    ) -> Tensor:
        """Returns the CRF's loss (B,), if each right value (B, M) has to win by its margin.

        Boundary smoothing (Zhu and Li, 2022) gives a share of a value's label to each span that is
        one word off and runs into no other.
        """

        def score(starts: Tensor, widths: Tensor) -> Tensor:
            return tf.gather(grid.pick(logits, starts, widths), chains, batch_dims=2)

        is_value = (widths > 0) & tf.gather(self.crf.is_leaf, chains)
        margins = tf.minimum(_MARGIN + _MARGIN_A_WORD * tf.cast(widths, tf.float32), _MOST_MARGIN)
        margins = tf.where(is_value, margins, 0.0)
        offsets = tf.math.unsorted_segment_sum(
            -margins, grid.index(starts, widths), tf.size(grid.widths)
        )
        gold = right = tf.where(widths > 0, score(starts, widths) - margins, 0.0)
        for shift, growth in _ONE_WORD_OFF if self.boundary_alpha else ():
            start, width = starts + shift, widths + growth
            is_free = (
                is_value & (width > 0) & (start >= 0) & (start + width <= grid.counts[:, None])
            )
            if growth > 0:  # the edge that it moves past must be no other span's
                edges = (starts if shift else starts + widths)[..., None]
                others = tf.equal(edges, starts[:, None]) | tf.equal(
                    edges, (starts + widths)[:, None]
                )
                is_free &= tf.equal(
                    tf.reduce_sum(tf.cast(others & (widths[:, None] > 0), tf.int32), 2), 1
                )
            share = smoothing_left * self.boundary_alpha / len(_ONE_WORD_OFF)
            gold += tf.where(is_free, share * (score(start, width) - right), 0.0)
        return self.crf.log_partition(logits, grid, offsets) - tf.reduce_sum(gold, 1)

    def _find_spans(self, reading: _Reading, bonus: Tensor | None) -> tuple[FoundSpans, Tensor]:
        """Returns each row's best spans, and their joint log-probability (B, 1)."""
        counts = tf.reduce_max(reading.words, 1) + 1
        grid = SpanGrid(counts, tf.reduce_max(counts))
        logits = self._span_logits(reading, grid) + self._priors(reading, bonus, grid)
        spans, of_tree = self.crf.best(logits, grid)
        return spans, of_tree[:, None]

    def _find_by_length(self, reading: _Reading, bonus: Tensor | None) -> tuple[FoundSpans, Tensor]:
        """Takes rows longest first and a few at a time, so a long one costs the others nothing."""
        counts = tf.reduce_max(reading.words, 1) + 1
        order, most = tf.math.top_k(counts, tf.size(counts)).indices, 2 * tf.reduce_max(counts) - 1

        def more(done: Tensor, found: tuple[Tensor, ...]) -> tuple[Tensor, tuple[Tensor, ...]]:
            size = tf.gather(counts, order[done])
            rows = order[done : done + SPANS_AT_ONCE // (size * size)]
            part = _Reading(*(tf.gather(x, rows) for x in reading))
            spans, of_tree = self._find_spans(
                part, None if bonus is None else tf.gather(bonus, rows)
            )
            padded = (tf.pad(x, [[0, 0], [0, most - tf.shape(x)[1]]]) for x in spans)
            pairs = zip(found, (*padded, of_tree), strict=True)
            return done + tf.size(rows), tuple(tf.concat(pair, 0) for pair in pairs)

        none = *[tf.zeros([0, most], tf.int32)] * 3, tf.zeros([0, most]), tf.zeros([0, 1])
        shapes = tf.TensorShape([]), (tf.TensorShape([None, None]),) * len(none)
        _, found = tf.while_loop(
            lambda done, _: done < tf.size(order), more, (0, none), shapes, parallel_iterations=1
        )
        places = tf.math.top_k(-order, tf.size(order)).indices
        *spans, of_tree = (tf.gather(x, places) for x in found)
        return FoundSpans(*spans), of_tree

    def _priors(self, reading: _Reading, bonus: Tensor | None, grid: SpanGrid) -> Tensor:
        """Returns (N, chains), which favours the known values.

        It discourages the slots that the intent never had, and bars them if it never had any.
        """
        grammar = self.grammar
        of_intents = np.zeros((len(grammar.intents), len(self.scorer.chains)), np.float32)
        if self.constrained:
            of_intents[~grammar.usual_slots[:, 1:] @ (self._has_label.T > 0)] = _UNUSUAL_SLOT
            of_intents[np.isin(grammar.intents, grammar.slotless_intents)] = _BARRED
        priors = tf.gather(of_intents, reading.intent)[:, None]
        priors = grid.at_first(tf.tile(priors, [1, grid.size, 1]))
        if bonus is None:
            return priors
        ends_in = np.equal.outer(
            grammar.symbols[grammar.first_slot :], [c[-1] for c in grammar.spans.chains]
        )
        is_word = tf.equal(reading.words[:, None], tf.range(grid.size)[:, None])
        is_first = is_word & tf.equal(tf.cumsum(tf.cast(is_word, tf.int32), 2), 1)
        of_words = tf.matmul(tf.cast(is_first, tf.float32), bonus)
        begins, goes_on = (
            tf.matmul(of_words[..., i::2], ends_in.astype(np.float32)) for i in (1, 2)
        )
        known = _OF_KNOWN * (grid.at_first(begins - goes_on) + grid.summed(goes_on))
        # A pattern such as five digits matches under any intent.
        return priors + tf.where(priors < 0, tf.minimum(known, -_UNUSUAL_SLOT), known)
