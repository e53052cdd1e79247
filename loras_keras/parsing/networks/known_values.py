"""Finds the runs of words that a lookup table or a pattern knows, in core TensorFlow ops.

Patterns run on RE2, whose time is linear in the text, so none can hang the parser.
"""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from loras_keras.backend import Tensor
from loras_keras.parsing.data.lexicon import Lexicon
from loras_keras.parsing.data.trees.tree import meanings
from loras_keras.parsing.tokenizers.tokenizer import Tokens, on_cpu

_MOST_TOKENS = 16  # of one value
_BONUS = 5.0  # added to the logit of each of a known value's tags
_EVERYDAY_BONUS = 1.5  # which tips a close decision, and leaves the others to the context


def pattern_fault(pattern: str) -> str | None:
    """Says why RE2 refuses a pattern, as it does look-arounds and back-references."""
    try:
        tf.strings.regex_full_match("", tf.constant(pattern))
    except tf.errors.InvalidArgumentError as error:
        return error.message.rpartition("error: ")[2].partition(" [Op:")[0]
    return None


class KnownValues:
    """Favours the tags of the slots whose known values occur. The network still decides."""

    def __init__(self, lexicon: Lexicon, slot_labels: Sequence[str]) -> None:
        of_labels = [
            {lexicon.entity_of(name) for name, _ in meanings(label)} for label in slot_labels
        ]
        self.entities = sorted(set().union(*of_labels) & {*lexicon.values, *lexicon.patterns})
        self.hashes = {e: _sorted_hashes(lexicon.values.get(e, [])) for e in self.entities}
        self.everyday = _sorted_hashes(lexicon.everyday)
        self.patterns = lexicon.patterns
        self.labels = np.array([[e in own for own in of_labels] for e in self.entities], np.float32)

    @on_cpu()
    def bonus(self, tokens: Tokens) -> Tensor:
        """Returns (B, S, tags), for the tags `O` and then each slot's `B` and `I`."""
        if not self.entities:
            return 0.0
        width = tf.shape(tokens.starts)[1]
        lasts = tf.minimum(tf.range(width)[:, None] + tf.range(_MOST_TOKENS), width - 1)
        starts, ends = tokens.starts[..., None], tf.gather(tokens.ends, lasts, axis=1)
        is_span = (starts >= 0) & (ends > starts)  # (B, S, length)
        places = tf.where(is_span)
        first, last = tf.gather_nd(tokens.starts, places[:, :2]), tf.gather_nd(ends, places)
        texts = tf.gather(tokens.texts, places[:, 0])
        spans = tf.strings.substr(texts, first, last - first, unit="UTF8_CHAR")
        hashes = _hashed(spans)
        found = tf.stack([self._are_known(spans, hashes, entity) for entity in self.entities], 1)
        shape = tf.concat([tf.shape(is_span, tf.int64), [len(self.entities)]], 0)

        def tags(matches: Tensor) -> Tensor:
            # Where the longest match that begins at each token ends, or 0.
            reach = tf.scatter_nd(places, tf.where(matches, last[:, None], 0), shape)
            reach = tf.reduce_max(reach, 2)
            is_earlier = tokens.starts[:, None, :, None] < starts[..., None]
            covered = tf.reduce_any(is_earlier & (reach[:, None] > starts[..., None]), 2)
            kinds = tf.cast(tf.stack([(reach > 0) & ~covered, covered], 2), tf.float32)
            marks = tf.minimum(tf.einsum("bske,el->bslk", kinds, self.labels), 1)
            return tf.reshape(marks, [-1, width, 2 * self.labels.shape[1]])

        distinctive = found & ~_is_among(hashes, self.everyday)[:, None]
        bonus = tf.maximum(_BONUS * tags(distinctive), _EVERYDAY_BONUS * tags(found))
        return tf.pad(bonus, [[0, 0], [0, 0], [1, 0]])

    def _are_known(self, spans: Tensor, hashes: Tensor, entity: str) -> Tensor:
        known = _is_among(hashes, self.hashes[entity])
        for pattern in self.patterns.get(entity, ()):
            known |= tf.strings.regex_full_match(spans, pattern)
        return known


def _is_among(hashes: Tensor, table: np.ndarray) -> Tensor:
    if not table.size:
        return tf.zeros_like(hashes, tf.bool)
    return tf.gather(table, tf.searchsorted(table, hashes) % len(table)) == hashes


def _sorted_hashes(values: Sequence[str]) -> np.ndarray:
    return np.sort(_hashed(tf.constant(values, tf.string)))


def _hashed(texts: Tensor) -> Tensor:
    squeezed = tf.strings.regex_replace(tf.strings.lower(texts, "utf-8"), r"[\s\p{Z}]+", "")
    return tf.strings.to_hash_bucket_fast(squeezed, 2**62)
