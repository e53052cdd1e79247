"""Finds the runs of words that a lookup table or a pattern knows, in core TensorFlow ops.

Patterns run on RE2, whose time is linear in the text, so none can hang the parser.
"""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from loras_keras.backend import Tensor
from loras_keras.parsing.data.lexicon import Lexicon
from loras_keras.parsing.tokenizers.letter_case import lowercased
from loras_keras.parsing.tokenizers.spelling import MOST_VALUE_TOKENS, VALUE_SPACES
from loras_keras.parsing.tokenizers.tokenizer import Tokens, on_cpu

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
        of_entities = lexicon.listed_entities(slot_labels)
        self.entities = list(of_entities)
        self.hashes = {e: _sorted_hashes(lexicon.values.get(e, [])) for e in self.entities}
        self.everyday = _sorted_hashes(lexicon.everyday)
        self.patterns = lexicon.patterns
        self.labels = np.array(list(of_entities.values()), np.float32)

    @on_cpu()
    def look_up(self, tokens: Tokens) -> dict[str, Tensor]:
        """Finds where the longest known value that begins at each token ends, or 0.

        `reaches` has the shape (B, S, entities, 2): without the everyday values, and with them.
        """
        if not self.entities:
            return {}
        width = tf.shape(tokens.starts)[1]
        lasts = tf.minimum(tf.range(width)[:, None] + tf.range(MOST_VALUE_TOKENS), width - 1)
        starts, ends = tokens.starts[..., None], tf.gather(tokens.ends, lasts, axis=1)
        is_span = (starts >= 0) & (ends > starts)  # (B, S, length)
        places = tf.where(is_span)
        first, last = tf.gather_nd(tokens.starts, places[:, :2]), tf.gather_nd(ends, places)
        texts = tf.gather(tokens.texts, places[:, 0])
        spans = tf.strings.substr(texts, first, last - first, unit="UTF8_CHAR")
        hashes = _hashed(spans)
        found = tf.stack([self._are_known(spans, hashes, entity) for entity in self.entities], 1)
        found = tf.stack([found & ~_is_among(hashes, self.everyday)[:, None], found], 2)
        shape = tf.concat([tf.shape(is_span, tf.int64), [len(self.entities), 2]], 0)
        reaches = tf.scatter_nd(places, tf.where(found, last[:, None, None], 0), shape)
        return {"reaches": tf.reduce_max(reaches, 2)}

    def specs(self) -> dict[str, tf.TensorSpec]:
        spec = tf.TensorSpec([None, None, len(self.entities), 2], tf.int32, "reaches")
        return {"reaches": spec} if self.entities else {}

    def bonus(self, starts: Tensor, reaches: Tensor) -> Tensor:
        """Returns (B, S, tags), for the tags `O` and then each slot's `B` and `I`."""
        width, start = tf.shape(starts)[1], starts[..., None]

        def tags(reach: Tensor) -> Tensor:
            is_earlier = starts[:, None, :, None] < start[..., None]
            covered = tf.reduce_any(is_earlier & (reach[:, None] > start[..., None]), 2)
            kinds = tf.cast(tf.stack([(reach > 0) & ~covered, covered], 2), tf.float32)
            marks = tf.minimum(tf.einsum("bske,el->bslk", kinds, self.labels), 1)
            return tf.reshape(marks, [-1, width, 2 * self.labels.shape[1]])

        bonus = tf.maximum(_BONUS * tags(reaches[..., 0]), _EVERYDAY_BONUS * tags(reaches[..., 1]))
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
    squeezed = tf.strings.regex_replace(lowercased(texts), VALUE_SPACES, "")
    return tf.strings.to_hash_bucket_fast(squeezed, 2**62)
