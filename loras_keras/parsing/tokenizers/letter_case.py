"""Lower case that keeps every character in its place."""

from functools import cache

import numpy as np
import tensorflow as tf

from loras_keras.backend import Tensor
from loras_keras.parsing.tokenizers.spelling import CASED, FINAL_SIGMA
from loras_keras.parsing.tokenizers.tables import look_up


@tf.function(input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
def lowercased(texts: Tensor) -> Tensor:
    """Returns a vector of texts in lower case, each with as many code points as before.

    `İ` becomes `i`, and a sigma that ends a word becomes `ς`. `tf.strings.lower` would lengthen
    the first, and would cut a text at a null character.
    """
    codes = tf.strings.unicode_decode(texts, "UTF-8")
    capitals, small = map(tf.constant, _capitals())
    flat = look_up(capitals, small, codes.flat_values, codes.flat_values)
    lower = tf.strings.unicode_encode(codes.with_flat_values(flat), "UTF-8")
    return tf.strings.regex_replace(lower, *FINAL_SIGMA)


@cache
def _capitals() -> np.ndarray:
    pairs = [(c, ord(small[0])) for c in range(CASED) if (small := chr(c).lower()) != chr(c)]
    return np.array(pairs, np.int32).T
