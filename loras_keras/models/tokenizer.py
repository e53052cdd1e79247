"""Byte-level BPE in core TensorFlow ops, so that training, parsing and a SavedModel share it."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf
import tokenizers

from loras_keras.ops.backend import Tensor

MAX_TOKENS = 256
MAX_WORD_BYTES = 256
_MAX_TEXT_BYTES = 65_536

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\x{30fc}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
# BART's words, except that each punctuation mark and each unspaced character stands alone.
_WORD = rf"'(?:s|t|re|ve|m|ll|d)\b| *(?:(?:[^\P{{L}}{_UNSPACED}]\p{{M}}*)+|\p{{N}}+|[^ ]\p{{M}}*)"
_BLANK = r"[\p{Z}\p{Cc}]"
_SPECIAL = ("<s>", "<pad>", "</s>")


class Tokens(NamedTuple):
    """A padded batch. Each row is `<s>`, its tokens, then `</s>`."""

    ids: Tensor  # (B, S)
    starts: Tensor  # (B, S): where the token's word starts, in code points
    ends: Tensor  # (B, S): where that word ends
    lengths: Tensor  # (B,): the tokens between <s> and </s>, none if the row has an error
    errors: Tensor  # (B,): empty, or why the row cannot be parsed


class Row(NamedTuple):
    """One row of `Tokens`, without its padding."""

    ids: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    error: str


class Tokenizer:
    """Splits text into words, at whose edges a slot may start or end, and words into tokens.

    Any run of white space or control characters counts as one space. Typed text never becomes
    `<s>` or `</s>`. A lower-case word is read as capitalised if that takes fewer tokens: people
    type `nevada`, which BART knows only as `Nevada`.

    Args:
        vocabulary: The tokens in the order of their ids, spelled as in BART's `vocab.json`.
        merges: Pairs of tokens with a space between them, the first to apply first.
    """

    def __init__(self, vocabulary: Sequence[str], merges: Sequence[str]) -> None:
        self.vocabulary = list(vocabulary)
        self.merges = list(merges)
        index = {token: i for i, token in enumerate(vocabulary)}
        self.size = len(vocabulary)
        self.start_id, self.pad_id, self.end_id = (index[token] for token in _SPECIAL)
        self._byte_ids = tf.constant([index[symbol] for symbol in _byte_symbols()], tf.int32)
        pairs = [merge.split(" ") for merge in merges]
        # The last entry is what a search finds for a pair beyond all the others.
        keys = np.array([index[a] * self.size + index[b] for a, b in pairs] + [self.size**2])
        self._pair_keys = tf.constant(np.sort(keys), tf.int64)
        self._pair_ranks = tf.constant(np.argsort(keys, kind="stable"), tf.int32)
        self._merged_ids = tf.constant([index[a + b] for a, b in pairs] + [0], tf.int32)

    @classmethod
    def learn(cls, texts: Sequence[str], size: int) -> Tokenizer:
        """Learns at most `size` tokens from `texts`."""
        words = _split(tf.constant([text.encode() for text in texts]))[0].flat_values.numpy()
        symbols = _byte_symbols()
        learner = tokenizers.Tokenizer(tokenizers.models.BPE())
        trainer = tokenizers.trainers.BpeTrainer(
            vocab_size=size,
            min_frequency=2,
            special_tokens=list(_SPECIAL),
            initial_alphabet=symbols,
            show_progress=False,
        )
        learner.train_from_iterator(("".join(symbols[b] for b in word) for word in words), trainer)
        model = json.loads(learner.to_str())["model"]
        return cls(
            sorted(model["vocab"], key=model["vocab"].get), [*map(" ".join, model["merges"])]
        )

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
    def __call__(self, texts: Tensor) -> Tokens:
        errors = tf.fill(tf.shape(texts), "")

        def flag(failed: Tensor, message: str) -> Tensor:
            return tf.where(failed & tf.equal(errors, ""), message, errors)

        errors = flag(
            tf.strings.length(texts) > _MAX_TEXT_BYTES,
            f"the utterance is longer than {_MAX_TEXT_BYTES} bytes",
        )
        errors = flag(
            tf.not_equal(tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8"), texts),
            "the utterance is not valid UTF-8",
        )
        words, starts, ends = _split(tf.where(tf.equal(errors, ""), texts, ""))
        too_long = f"the utterance is longer than {MAX_TOKENS} tokens"
        errors = flag(words.row_lengths() == 0, "the utterance is blank")
        errors = flag(words.row_lengths() > MAX_TOKENS, too_long)
        sizes = tf.strings.length(tf.strings.strip(words))
        errors = flag(
            tf.reduce_max(sizes, axis=1) > MAX_WORD_BYTES,
            f"a word is longer than {MAX_WORD_BYTES} bytes",
        )

        rows = words.value_rowids()
        usable = tf.where(tf.gather(tf.equal(errors, ""), rows))[:, 0]
        spellings, spelling_of = tf.unique(tf.gather(words.flat_values, usable))
        pieces = tf.gather(self._encode(spellings), spelling_of)
        word_of = tf.gather(usable, pieces.value_rowids())
        count = words.nrows()

        def by_row(values: Tensor) -> Tensor:
            return tf.RaggedTensor.from_value_rowids(
                values, tf.gather(rows, word_of), count, validate=False
            )

        errors = flag(by_row(word_of).row_lengths() > MAX_TOKENS, too_long)
        lengths = tf.where(
            tf.equal(errors, ""), tf.cast(by_row(word_of).row_lengths(), tf.int32), 0
        )
        width = tf.reduce_max(tf.concat([lengths, [0]], 0))

        def padded(values: Tensor, filler: int) -> Tensor:
            dense = by_row(values).to_tensor(shape=tf.stack([tf.size(texts), width]))
            dense = tf.where(tf.sequence_mask(lengths, width), dense, filler)
            return tf.pad(dense, [[0, 0], [1, 1]], constant_values=filler)

        position = tf.range(width + 2)[None, :]
        ids = tf.where(position == 0, self.start_id, padded(pieces.flat_values, self.pad_id))
        ids = tf.where(position == lengths[:, None] + 1, self.end_id, ids)
        starts, ends = (padded(tf.gather(offsets, word_of), -1) for offsets in (starts, ends))
        return Tokens(ids, starts, ends, lengths, errors)

    def rows(self, texts: Sequence[str]) -> list[Row]:
        """Tokenizes any number of Python strings."""
        rows = []
        for first in range(0, len(texts), 4096):
            encoded = [
                text.encode("utf-8", "surrogatepass") for text in texts[first : first + 4096]
            ]
            batch = (tensor.numpy() for tensor in self(tf.constant(encoded)))
            for ids, starts, ends, length, error in zip(*batch, strict=True):
                kept = np.stack([ids, starts, ends])[:, : length + 2].copy()
                rows.append(Row(kept[0], kept[1], kept[2], error.decode()))
        return rows

    def _encode(self, words: Tensor) -> Tensor:
        """Returns the ragged tokens of each word, or of its capitalised form if they are fewer."""
        lower = tf.strings.regex_full_match(words, " [a-z].*")
        first, rest = tf.strings.substr(words, 0, 2), tf.strings.regex_replace(words, "^ .", "")
        capitalised = tf.where(lower, tf.strings.upper(first) + rest, words)
        both = self._merge(tf.concat([words, capitalised], 0))
        sizes = tf.reshape(both.row_lengths(), [2, tf.size(words)])
        return tf.gather(
            both, tf.range(tf.size(words)) + tf.where(sizes[1] < sizes[0], tf.size(words), 0)
        )

    def _merge(self, words: Tensor) -> Tensor:
        """Applies, in all words at once, each word's first merge until none has one left."""
        octets = tf.io.decode_raw(tf.strings.reduce_join(words), tf.uint8)
        ids = tf.gather(self._byte_ids, tf.cast(octets, tf.int32))
        word_of = tf.repeat(tf.range(tf.size(words)), tf.strings.length(words))
        no_merge = tf.size(self._merged_ids) - 1

        def step(ids: Tensor, word_of: Tensor, _: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            position = tf.range(tf.size(ids))
            keys = tf.cast(ids, tf.int64) * self.size + tf.cast(tf.roll(ids, -1, 0), tf.int64)
            found = tf.searchsorted(self._pair_keys, keys)
            is_pair = (tf.roll(word_of, -1, 0) == word_of) & (position < tf.size(ids) - 1)
            is_pair &= tf.gather(self._pair_keys, found) == keys
            ranks = tf.where(is_pair, tf.gather(self._pair_ranks, found), no_merge)
            # The lowest rank in each word, and of those the leftmost.
            order = tf.cast(ranks, tf.int64) * 2**32 + tf.cast(position, tf.int64)
            chosen = is_pair & (order == tf.gather(tf.math.segment_min(order, word_of), word_of))
            ids = tf.where(chosen, tf.gather(self._merged_ids, ranks), ids)
            kept = ~tf.roll(chosen, 1, 0)
            return ids[kept], word_of[kept], tf.reduce_any(chosen)

        vector = tf.TensorShape([None])
        ids, word_of, _ = tf.while_loop(
            lambda ids, word_of, changed: changed,
            step,
            (ids, word_of, tf.size(ids) > 0),
            shape_invariants=(vector, vector, tf.TensorShape([])),
        )
        return tf.RaggedTensor.from_value_rowids(
            ids, tf.cast(word_of, tf.int64), tf.size(words, tf.int64), validate=False
        )


def _split(texts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Returns ragged words, each with the space before it, and their flat starts and ends."""
    # Each replacement keeps the number of code points. BART expects a space before every word,
    # the first one too.
    spaced = tf.strings.join([" ", tf.strings.regex_replace(texts, _BLANK, " ")])
    marked = tf.strings.regex_replace(spaced, _WORD, "\\0\n")
    words = tf.strings.split(marked, "\n")[:, :-1]
    sizes = tf.strings.length(words, unit="UTF8_CHAR")
    before_row = tf.cumsum(tf.reduce_sum(sizes, axis=1), exclusive=True)
    ends = tf.cumsum(sizes.flat_values) - tf.gather(before_row, words.value_rowids()) - 1
    starts = ends - tf.strings.length(tf.strings.strip(words.flat_values), unit="UTF8_CHAR")
    return tf.strings.regex_replace(words, "^ +", " "), starts, ends


def _byte_symbols() -> list[str]:
    """Spells the bytes as BART's vocabulary does: the invisible ones move up past U+00FF."""
    invisible = [*range(33), *range(127, 161), 173]
    return [chr(256 + invisible.index(b) if b in invisible else b) for b in range(256)]
