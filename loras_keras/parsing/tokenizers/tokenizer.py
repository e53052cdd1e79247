"""Tokenizing in core TensorFlow ops, so that training, parsing and a SavedModel share it."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import tensorflow as tf

from loras_keras.backend import Tensor

MAX_TOKENS = 256
MAX_WORD_BYTES = 256
_MAX_TEXT_BYTES = 65_536

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\x{30fc}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
# BART's words, except that each punctuation mark and each unspaced character stands alone.
_WORD = rf"'(?:s|t|re|ve|m|ll|d)\b| *(?:(?:[^\P{{L}}{_UNSPACED}]\p{{M}}*)+|\p{{N}}+|[^ ]\p{{M}}*)"
_BLANK = r"[\p{Z}\p{Cc}]"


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

    Any run of white space or control characters counts as one space. Typed text never becomes a
    special token.

    Args:
        vocabulary: The tokens in the order of their ids.
        special: The tokens that start, pad and end a row.
    """

    def __init__(self, vocabulary: Sequence[str], special: Sequence[str]) -> None:
        self.vocabulary = list(vocabulary)
        self.size = len(vocabulary)
        self.start_id, self.pad_id, self.end_id = map(self.vocabulary.index, special)

    @classmethod
    def learn(cls, texts: Sequence[str], size: int) -> Self:
        """Learns a vocabulary of about `size` tokens, for a backbone that is not pretrained."""
        raise NotImplementedError

    @classmethod
    def from_keras_nlp(cls, tokenizer: Any) -> Self:
        raise NotImplementedError

    def config(self) -> dict[str, Any]:
        """Returns the arguments that make this tokenizer again."""
        raise NotImplementedError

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
        words, starts, ends = split_words(tf.where(tf.equal(errors, ""), texts, ""))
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
        """Returns the ragged tokens of each word, which has a space before it if the text has."""
        raise NotImplementedError


def split_words(texts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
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
