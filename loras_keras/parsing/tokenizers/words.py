"""Cuts a batch of texts into characters and words, and remembers where each came from."""

from typing import NamedTuple

import tensorflow as tf

from loras_keras.backend import Tensor
from loras_keras.parsing.tokenizers.spelling import BLANK, CONTRACTIONS, NAME, WHITE_SPACE, WORD


class Characters(NamedTuple):
    """The N code points of a batch, with a line break after each text. They count from 0 to N."""

    texts: Tensor  # (B,)
    values: Tensor  # (N,): each as a string
    row_of: Tensor  # (N,)
    firsts: Tensor  # (B,): the first character of each text
    visible: Tensor  # (N,): whether it is neither white space nor a control character

    @classmethod
    def of(cls, texts: Tensor) -> "Characters":
        split = tf.strings.unicode_split(texts + "\n", "UTF-8").with_row_splits_dtype(tf.int32)
        visible = ~tf.strings.regex_full_match(split.flat_values, BLANK)
        return cls(texts, split.flat_values, split.value_rowids(), split.row_starts(), visible)


class Words(NamedTuple):
    """The W strings of a batch that a vocabulary cuts into tokens, each on its own."""

    values: Tensor  # (W,): as the vocabulary spells them, perhaps after a space
    origins: Tensor  # the character behind each of their bytes, those spaces aside

    @classmethod
    def as_typed(cls, characters: Characters) -> "Words":
        """Returns the words of `split_words`."""
        sizes = tf.where(characters.visible, tf.strings.length(characters.values), 0)
        words = split_words(characters.texts)[0].flat_values
        return cls(words, tf.repeat(tf.range(tf.size(sizes)), sizes))

    @classmethod
    def as_read(cls, readings: Tensor) -> "Words":
        """Returns what lies between white space, when each character is replaced by a reading."""
        readings = tf.strings.regex_replace(readings, WHITE_SPACE, " ")
        joined = tf.strings.reduce_join(readings)
        origins = tf.repeat(tf.range(tf.size(readings)), tf.strings.length(readings))
        spaces = tf.io.decode_raw(joined, tf.uint8) == ord(" ")
        return cls(tf.strings.split([joined]).flat_values, origins[~spaces])


@tf.function(reduce_retracing=True, autograph=False)
def split_words(texts: Tensor, names: bool = False) -> tuple[Tensor, Tensor]:
    """Returns ragged words, each with the space before it, and their flat starts.

    With `names`, punctuation between letters stays in the word, and only the starts are of use.
    """
    # Each replacement keeps the number of code points. BART expects a space before every word,
    # the first one too.
    spaced = tf.strings.join([" ", tf.strings.regex_replace(texts, BLANK, " ")])
    for pattern, hidden in CONTRACTIONS if names else ():
        spaced = tf.strings.regex_replace(spaced, pattern, hidden)
    marked = tf.strings.regex_replace(spaced, NAME if names else WORD, "\\0\n")
    words = tf.strings.split(marked, "\n")[:, :-1]
    sizes = tf.strings.length(words, unit="UTF8_CHAR")
    before_row = tf.cumsum(tf.reduce_sum(sizes, axis=1), exclusive=True)
    ends = tf.cumsum(sizes.flat_values) - tf.gather(before_row, words.value_rowids()) - 1
    starts = ends - tf.strings.length(tf.strings.strip(words.flat_values), unit="UTF8_CHAR")
    return tf.strings.regex_replace(words, "^ +", " "), starts
