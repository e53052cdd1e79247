"""Tokenizing in core TensorFlow ops, so that training, parsing and a SavedModel share it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import tensorflow as tf

from loras_keras.backend import Tensor
from loras_keras.errors import InputError
from loras_keras.parsing.data.limits import MAX_TEXT_BYTES, MAX_TOKENS, MAX_WORD_BYTES
from loras_keras.parsing.tokenizers.adapting import SlotEdges
from loras_keras.parsing.tokenizers.letter_case import lowercased
from loras_keras.parsing.tokenizers.rows import (
    INVALID,
    IS_BLANK,
    MAX_RUN,
    TOO_BIG,
    TOO_LONG,
    TOO_WIDE,
    Row,
    RowReader,
)
from loras_keras.parsing.tokenizers.units import (
    LEGACY,
    SLOT_EDGES,
    Pieces,
    allowed_starts,
    unit_spans,
)
from loras_keras.parsing.tokenizers.words import Characters, Words, split_words

_TEXTS = tf.TensorSpec([None], tf.string)


@contextmanager
def on_cpu() -> Iterator[None]:
    """Only the CPU has ops for strings, and a GPU would copy each small integer between them."""
    with tf.device("/CPU:0"):
        yield


class Tokens(NamedTuple):
    """A padded batch. Each row is `<s>`, its tokens, then `</s>`."""

    ids: Tensor  # (B, S)
    starts: Tensor  # (B, S): where the token's unit starts, in code points
    ends: Tensor  # (B, S): where that unit ends
    lengths: Tensor  # (B,): the tokens between <s> and </s>, none if the row has an error
    errors: Tensor  # (B,): empty, or why the row cannot be parsed
    texts: Tensor  # (B,)


class Tokenizer(RowReader):
    """Cuts text into tokens, and groups them into units, at whose edges a slot may start or end.

    Typed text never becomes a special token.

    Args:
        vocabulary: The tokens in the order of their ids.
        special: The tokens that start, pad and end a row.
        slot_edges: One of `SLOT_EDGES`. None, before `adapted` has chosen, acts as `words`.
            `legacy` is for a stored configuration that names none: it also acts as `words`, and
            makes `WordPieces` read those words in place of BERT's.
        avoided: The tokens that are never used, because a slot's edge fell inside them.
        ignore_case: Whether to read all text in lower case.
    """

    def __init__(
        self,
        vocabulary: Sequence[str],
        special: Sequence[str],
        slot_edges: str | None = LEGACY,
        avoided: Sequence[str] = (),
        ignore_case: bool = False,
    ) -> None:
        _check(slot_edges)
        self.vocabulary = list(vocabulary)
        self.size = len(vocabulary)
        self.start_id, self.pad_id, self.end_id = map(self.vocabulary.index, special)
        self.slot_edges, self.avoided, self.ignore_case = slot_edges, sorted(avoided), ignore_case
        unused = set(avoided)
        self._usable = tf.constant(np.array([token not in unused for token in vocabulary]))

    @classmethod
    def learn(cls, texts: Sequence[str], size: int) -> Self:
        """Learns a vocabulary of about `size` tokens, for a backbone that is not pretrained."""
        raise NotImplementedError

    @classmethod
    def from_keras_nlp(cls, tokenizer: Any) -> Self:
        raise NotImplementedError

    def config(self) -> dict[str, Any]:
        """Returns the arguments that make this tokenizer again."""
        if self.slot_edges == LEGACY:
            return {"vocabulary": self.vocabulary}
        names = "vocabulary", "slot_edges", "avoided", "ignore_case"
        return {name: getattr(self, name) for name in names}

    def adapted(
        self,
        texts: Sequence[str],
        spans: Sequence[Sequence[tuple[int, int]]],
        *,
        slot_edges: str | None,
        lowercase: bool,
        split_symbols: bool = True,
    ) -> Self:
        """Returns a tokenizer whose units start and end where these slots do.

        Its units are never coarser than this one's, and it avoids all that this one avoids.

        Args:
            texts: The training utterances.
            spans: The start and the end of each text's slots, in code points.
            slot_edges: One of `SLOT_EDGES`, or None for the coarsest that allows nearly all spans.
                `legacy` discards every adaptation, `lowercase` included.
            lowercase: Whether to read all text in lower case.
            split_symbols: As in `WordPieces`. The other tokenizers have no need of it.
        """
        _check(slot_edges)
        if slot_edges == LEGACY:
            return self.changed(slot_edges=LEGACY, avoided=(), ignore_case=False)
        own = "words" if self.slot_edges == LEGACY else self.slot_edges
        coarsest = max(SLOT_EDGES.index(name or SLOT_EDGES[0]) for name in (own, slot_edges))
        levels = SLOT_EDGES[coarsest : coarsest + 1 if slot_edges else None]
        reader = self.changed(slot_edges=None, ignore_case=lowercase)
        edges = SlotEdges(texts, spans, reader.pieces, self._usable.numpy())
        level = edges.restrict(levels)
        avoided = edges.avoided(self.vocabulary, self._avoidable)
        return self.changed(slot_edges=level, avoided=avoided, ignore_case=lowercase)

    @tf.function(input_signature=[_TEXTS], autograph=False)
    @on_cpu()
    def __call__(self, texts: Tensor) -> Tokens:
        characters, pieces, errors = self._cut(texts, self._usable)
        starts, ends = unit_spans(characters, pieces, allowed_starts(characters, self.slot_edges))
        rows = tf.gather(characters.row_of, pieces.starts)
        counts = tf.math.unsorted_segment_sum(tf.ones_like(rows), rows, tf.size(texts))
        errors = _flag(errors, counts > MAX_TOKENS, TOO_LONG)
        lengths = tf.where(tf.equal(errors, ""), counts, 0)
        width = tf.reduce_max(tf.concat([lengths, [0]], 0))

        def padded(values: Tensor, filler: int) -> Tensor:
            ragged = tf.RaggedTensor.from_row_lengths(values, counts, validate=False)
            dense = ragged.to_tensor(shape=tf.stack([tf.size(texts), width]))
            dense = tf.where(tf.sequence_mask(lengths, width), dense, filler)
            return tf.pad(dense, [[0, 0], [1, 1]], constant_values=filler)

        position = tf.range(width + 2)[None, :]
        ids = tf.where(position == 0, self.start_id, padded(pieces.ids, self.pad_id))
        ids = tf.where(position == lengths[:, None] + 1, self.end_id, ids)
        return Tokens(ids, padded(starts, -1), padded(ends, -1), lengths, errors, texts)

    def rows(self, texts: Sequence[str]) -> list[Row]:
        """Tokenizes any number of Python strings."""
        rows = []
        for first in range(0, len(texts), 4096):
            encoded = [
                text.encode("utf-8", "surrogatepass") for text in texts[first : first + 4096]
            ]
            batch = (tensor.numpy() for tensor in self(tf.constant(encoded))[:-1])
            for ids, starts, ends, length, error in zip(*batch, strict=True):
                kept = np.stack([ids, starts, ends])[:, : length + 2].copy()
                rows.append(Row(kept[0], kept[1], kept[2], error.decode()))
        return rows

    def changed(self, **changes: Any) -> Self:
        """Returns a tokenizer whose `config` differs in these entries."""
        return type(self)(**self.config() | changes)

    @tf.function(input_signature=[_TEXTS, tf.TensorSpec([None], tf.bool)], autograph=False)
    def pieces(self, texts: Tensor, usable: Tensor) -> tuple[Characters, Pieces, Tensor]:
        """Cuts texts as if only the `usable` tokens existed."""
        return self._cut(texts, usable)

    def _cut(self, texts: Tensor, usable: Tensor) -> tuple[Characters, Pieces, Tensor]:
        """Returns the characters, the tokens of the rows without an error, and the errors."""
        errors = tf.where(tf.strings.length(texts) > MAX_TEXT_BYTES, TOO_BIG, "")
        invalid = tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8") != texts
        errors = _flag(errors, invalid, INVALID)
        texts = tf.where(tf.equal(errors, ""), texts, "")
        characters = Characters.of(lowercased(texts) if self.ignore_case else texts)

        words = self._words(characters)
        firsts = tf.cumsum(tf.strings.length(tf.strings.strip(words.values)), exclusive=True)
        rows = tf.gather(characters.row_of, tf.gather(words.origins, firsts))
        errors = _flag_sizes(errors, characters.texts, words.values, rows)
        kept = tf.gather(tf.equal(errors, ""), rows)

        spellings, spelling_of = tf.unique(words.values[kept])
        ids, sizes = self._encode(spellings, usable)
        chosen = tf.gather(ids.with_flat_values(tf.range(tf.size(sizes))), spelling_of)
        ids, sizes = (tf.gather(x, chosen.flat_values) for x in (ids.flat_values, sizes))
        before = tf.cumsum(sizes, exclusive=True)
        shifts = firsts[kept] - tf.gather(before, chosen.row_starts())
        before += tf.gather(shifts, chosen.value_rowids())
        starts = tf.gather(words.origins, before)
        ends = tf.gather(words.origins, before + tf.maximum(sizes - 1, 0)) + 1
        return characters, Pieces(ids, starts, ends), errors

    def _words(self, characters: Characters) -> Words:
        return Words.as_typed(characters)

    def _encode(self, words: Tensor, usable: Tensor) -> tuple[Tensor, Tensor]:
        """Returns each word's ragged ids, of `usable` tokens, and the flat bytes that they cover.

        A space before a word does not count. A token of no bytes shares the next one's character.
        """
        raise NotImplementedError

    def _avoidable(self, token: str) -> bool:
        """Says whether the vocabulary can spell a token with smaller ones."""
        raise NotImplementedError

    @cached_property
    def _known(self) -> frozenset[str]:
        return frozenset(self.vocabulary)


def without_prefix(ids: Tensor, sizes: Tensor, prefixes: Tensor) -> Tensor:
    """Takes the bytes of each word's prefix off the size of its first token."""
    return tf.tensor_scatter_nd_sub(sizes, ids.row_starts()[:, None], prefixes)


def _check(slot_edges: str | None) -> None:
    if slot_edges not in (None, LEGACY, *SLOT_EDGES):
        raise InputError(f"unknown slot_edges {slot_edges!r}; use one of {', '.join(SLOT_EDGES)}")


def _flag(errors: Tensor, failed: Tensor, message: str) -> Tensor:
    return tf.where(failed & tf.equal(errors, ""), message, errors)


def _flag_sizes(errors: Tensor, texts: Tensor, words: Tensor, rows: Tensor) -> Tensor:
    """Refuses the rows that have nothing to read, and those that would be slow to encode."""
    counts = tf.math.unsorted_segment_sum(tf.ones_like(rows), rows, tf.size(texts))
    typed = tf.strings.length(tf.strings.strip(split_words(texts)[0]))
    errors = _flag(errors, (counts == 0) | (typed.row_lengths() == 0), IS_BLANK)
    errors = _flag(errors, counts > MAX_TOKENS, TOO_LONG)
    too_wide = tf.reduce_max(typed, axis=1) > MAX_WORD_BYTES
    errors = _flag(errors, too_wide, TOO_WIDE)
    runs = tf.strings.length(words, unit="UTF8_CHAR")
    longest = tf.math.unsorted_segment_max(runs, rows, tf.size(texts))
    return _flag(errors, longest > MAX_RUN, TOO_LONG)
