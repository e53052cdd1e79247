"""TF-IDF features of character n-grams, which survive typos and know a team's own words."""

from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from loras_keras.backend import Tensor
from loras_keras.parsing.tokenizers.letter_case import lowercased
from loras_keras.parsing.tokenizers.spelling import GRAM_BUCKETS, GRAM_SIZES
from loras_keras.parsing.tokenizers.tokenizer import on_cpu

NUM_GRAMS = 4096


class CharacterGrams(keras.layers.Layer):
    """Knows the commonest n-grams of the training rows by their hashes. It has no resources."""

    def __init__(self) -> None:
        super().__init__(dtype="float32", name="grams")
        self.hashes = self.add_weight(
            (NUM_GRAMS,), "zeros", "int64", trainable=False, name="hashes"
        )
        self.rarities = self.add_weight((NUM_GRAMS,), "zeros", trainable=False, name="rarities")
        self.built = True

    def learn(self, texts: Sequence[str]) -> None:
        """Keeps the n-grams that most texts have, and their inverse document frequencies."""
        found = []
        for first in range(0, len(texts), 4096):
            rows, hashes = _hashed(tf.constant([t.encode() for t in texts[first : first + 4096]]))
            found.append(
                np.unique(rows.numpy() * np.int64(GRAM_BUCKETS) + hashes.numpy()) % GRAM_BUCKETS
            )
        grams, counts = np.unique(np.concatenate(found), return_counts=True)
        kept = np.sort(np.argsort(-counts, kind="stable")[:NUM_GRAMS])
        unused = 0, NUM_GRAMS - len(kept)
        self.hashes.assign(np.pad(grams[kept], unused, constant_values=GRAM_BUCKETS))
        self.rarities.assign(np.pad(1 + np.log((1 + len(texts)) / (1 + counts[kept])), unused))

    def find(self, texts: Tensor) -> Tensor:
        """Returns the known n-grams of each text, counted from 1 and padded with 0."""
        rows, hashes = _hashed(texts)
        places = tf.minimum(tf.searchsorted(self.hashes.value, hashes), NUM_GRAMS - 1)
        known = tf.gather(self.hashes.value, places) == hashes
        return tf.RaggedTensor.from_value_rowids(
            places[known] + 1, rows[known], tf.size(texts), validate=False
        ).to_tensor()

    def counts(self, grams: Tensor) -> Tensor:
        """Returns (B, NUM_GRAMS), from what `find` returns."""
        rows = tf.shape(grams)[0]
        places = grams + (NUM_GRAMS + 1) * tf.range(rows)[:, None]
        ones = tf.ones_like(grams, tf.float32)
        counts = tf.math.unsorted_segment_sum(ones, places, rows * (NUM_GRAMS + 1))
        return tf.reshape(counts, [rows, NUM_GRAMS + 1])[:, 1:]

    def features(self, counts: Tensor) -> Tensor:
        """Returns unit vectors, with the logarithm of each count."""
        damped = tf.minimum(counts, 1) + tf.math.log(tf.maximum(counts, 1))
        return tf.math.l2_normalize(damped * self.rarities, 1)


@on_cpu()
def _hashed(texts: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the row and the hash of each n-gram within a word and the spaces around it."""
    words = tf.strings.split(lowercased(texts)).with_row_splits_dtype(tf.int32)
    letters = tf.strings.unicode_split(" " + words.flat_values + " ", "UTF-8")
    grams = tf.strings.ngrams(letters, GRAM_SIZES, separator="")
    hashes = tf.strings.to_hash_bucket_fast(grams.flat_values, GRAM_BUCKETS)
    return tf.gather(words.value_rowids(), grams.value_rowids()), hashes
