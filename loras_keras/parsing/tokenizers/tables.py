"""Look-ups in sorted constants. They are no resources, so a SavedModel need not set them up."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from loras_keras.backend import Tensor


def look_up(keys: Tensor, values: Tensor, wanted: Tensor, default: Tensor) -> Tensor:
    """Returns the value of each wanted key in a vector. `keys` are sorted."""
    places = tf.minimum(tf.searchsorted(keys, wanted), tf.size(keys) - 1)
    return tf.where(tf.gather(keys, places) == wanted, tf.gather(values, places), default)


class Lattice(NamedTuple):
    """Every token that occurs in some words. The N characters of the words lie end to end."""

    ids: Tensor  # (N, K): the token of k + 1 characters that starts here, or -1
    offsets: Tensor  # (N + 1,): the bytes before each character
    firsts: Tensor  # (W,): the first character of each word
    word_of: Tensor  # (N,)

    def depths(self) -> Tensor:
        """Returns the place of each character in its word."""
        return tf.range(tf.size(self.word_of)) - tf.gather(self.firsts, self.word_of)

    def walk(self, steps: Tensor, start: Tensor) -> Tensor:
        """Marks the characters that `steps` lead to, from a start in each word to its edge."""
        word_of = tf.pad(self.word_of, [[1, 1]], constant_values=-1)

        def step(at: Tensor, seen: Tensor) -> tuple[Tensor, Tensor]:
            after = at + tf.gather(steps, at)
            stays = tf.gather(word_of, after + 1) == tf.gather(word_of, at + 1)
            return after[stays], tf.concat([seen, at], 0)

        _, seen = tf.while_loop(
            lambda at, _: tf.size(at) > 0,
            step,
            (start, start[:0]),
            shape_invariants=(tf.TensorShape([None]),) * 2,
        )
        return tf.scatter_nd(seen[:, None], tf.ones_like(seen), tf.shape(steps)) > 0

    def ragged(self, ids: Tensor, begins: Tensor) -> tuple[Tensor, Tensor]:
        """Returns each word's ids at the characters where a token `begins`, and their bytes."""
        chosen = tf.where(begins)[:, 0]
        edges = tf.concat([tf.gather(self.offsets, chosen), self.offsets[-1:]], 0)
        words, count = tf.gather(self.word_of, chosen), tf.size(self.firsts)
        ids = tf.RaggedTensor.from_value_rowids(
            tf.gather(ids, chosen), words, count, validate=False
        )
        return ids, edges[1:] - edges[:-1]


class StringIndex:
    """Finds the places of strings in a list, by their 62-bit hashes."""

    def __init__(self, strings: Sequence[str] | Sequence[bytes]) -> None:
        self.longest = max(map(len, strings))
        hashes = _hashed(tf.constant(strings)).numpy()
        self._places = tf.constant(np.argsort(hashes), tf.int32)
        self._hashes = tf.constant(np.sort(hashes))

    def find(self, strings: Tensor) -> Tensor:
        """Returns the place of each string of a vector, or -1."""
        return look_up(self._hashes, self._places, _hashed(strings), -1)

    def lattice(self, words: Tensor, usable: Tensor, goes_on: str = "") -> Lattice:
        """Finds the `usable` tokens in words. After a word's start, they begin with `goes_on`."""
        characters = tf.strings.unicode_split(words, "UTF-8").with_row_splits_dtype(tf.int32)
        word_of, firsts = characters.value_rowids(), characters.row_starts()
        offsets = tf.pad(tf.cumsum(tf.strings.length(characters.flat_values)), [[1, 0]])
        left = tf.gather(characters.row_limits(), word_of) - tf.range(tf.size(word_of))
        fits = tf.range(self.longest) < left[:, None]
        places = tf.cast(tf.where(fits), tf.int32)
        start, word = tf.gather(offsets, places[:, 0]), tf.gather(word_of, places[:, 0])
        size = tf.gather(offsets, places[:, 0] + places[:, 1] + 1) - start
        start -= tf.gather(tf.gather(offsets, firsts), word)
        pieces = tf.strings.substr(tf.gather(words, word), start, size)
        ids = self.find(tf.where(start > 0, goes_on, "") + pieces if goes_on else pieces)
        ids = tf.where(tf.gather(usable, tf.maximum(ids, 0)), ids, -1)
        return Lattice(tf.scatter_nd(places, ids + 1, tf.shape(fits)) - 1, offsets, firsts, word_of)


def _hashed(strings: Tensor) -> Tensor:
    return tf.strings.to_hash_bucket_fast(strings, 2**62)


class Readings:
    """Replaces some characters, given by their sorted code points, with strings."""

    def __init__(self, changed: dict[int, str]) -> None:
        self._codes = tf.constant(list(changed), tf.int32)
        self._readings = tf.constant(list(changed.values()), tf.string)

    def __call__(self, characters: Tensor) -> Tensor:
        codes = tf.strings.unicode_decode(characters, "UTF-8").flat_values
        return look_up(self._codes, self._readings, codes, characters)
