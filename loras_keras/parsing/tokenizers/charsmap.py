"""SentencePiece's precompiled normaliser, applied as the `tokenizers` library applies it."""

import base64

import numpy as np
import tensorflow as tf

from loras_keras.backend import Tensor
from loras_keras.parsing.tokenizers.spelling import APART, CONTROL, EXTENDS, LONGEST_GRAPHEME
from loras_keras.parsing.tokenizers.tables import StringIndex
from loras_keras.parsing.tokenizers.words import Characters


class Charsmap:
    """Replaces a short grapheme by the rule for its shortest prefix, and else each character.

    Args:
        encoded: The `precompiled_charsmap` of a `tokenizer.json`, in Base64.
    """

    def __init__(self, encoded: str) -> None:
        rules = _rules(base64.b64decode(encoded)) | {b"\n": b" "}
        self._index = StringIndex(list(rules))
        self._readings = tf.constant([b"", *rules.values()])

    def __call__(self, characters: Characters) -> Tensor:
        """Returns what is read in place of each character."""
        values = characters.values
        extends = tf.strings.regex_full_match(values, EXTENDS)
        extends &= ~tf.strings.regex_full_match(values, APART)
        control = tf.strings.regex_full_match(values, CONTROL) & ~extends
        begins = ~extends | tf.roll(control, 1, 0)
        grapheme_of = tf.cumsum(tf.cast(begins, tf.int32)) - 1
        graphemes = tf.strings.unsorted_segment_join(values, grapheme_of, tf.size(values))
        graphemes = tf.gather(graphemes, grapheme_of)
        short = tf.strings.length(graphemes) <= LONGEST_GRAPHEME

        keys, key_of = tf.unique(tf.where(short & begins, graphemes, values))
        found = [
            self._index.find(tf.strings.substr(keys, 0, n + 1)) for n in range(LONGEST_GRAPHEME)
        ]
        rule = tf.gather(tf.reduce_max(found, 0), key_of)
        replaced = short & (tf.gather(rule[begins], grapheme_of) >= 0)
        readings = tf.where(rule >= 0, tf.gather(self._readings, rule + 1), values)
        return tf.where(replaced & ~begins, "", readings)


def _rules(blob: bytes) -> dict[bytes, bytes]:
    """Lists the short keys of a Darts-clone trie that have no other key as a prefix."""
    size = int.from_bytes(blob[:4], "little")
    units, texts = np.frombuffer(blob, "<u4", size // 4, 4).astype(np.int64), blob[4 + size :]
    bases = np.arange(len(units)) ^ ((units >> 10) << ((units & 512) >> 6))
    children: dict[int, list[int]] = {}
    for node in np.flatnonzero((units < 2**31) & (units & 255 > 0)).tolist():
        children.setdefault(node ^ int(units[node] & 255), []).append(node)

    rules, level = {}, [(b"", 0)]
    for _ in range(LONGEST_GRAPHEME):
        level = [
            (key + bytes([units[child] & 255]), child)
            for key, node in level
            if key not in rules
            for child in children.get(int(bases[node]), ())
        ]
        for key, node in level:
            if units[node] & 256:
                start = units[bases[node]] % 2**31
                rules[key] = texts[start : texts.index(0, start)]
    return rules
