"""SentencePiece's precompiled normaliser, applied as the `tokenizers` library applies it."""

import base64

import numpy as np
import tensorflow as tf

from loras_keras.backend import Tensor
from loras_keras.parsing.tokenizers.tables import StringIndex
from loras_keras.parsing.tokenizers.words import Characters

_LONGEST = 5  # the bytes of the longest grapheme that is replaced as a whole
_EXTENDS = (
    r"[\pM\x{200c}\x{200d}\x{e33}\x{eb3}\x{ff9e}\x{ff9f}\x{1f3fb}-\x{1f3ff}\x{e0020}-\x{e007f}]"
)
# These marks of Myanmar and Tai Tham begin a grapheme of their own.
_APART = (
    r"[\x{102b}\x{102c}\x{1038}\x{1062}-\x{106d}\x{1083}\x{1087}-\x{108c}\x{108f}\x{109a}-\x{109c}"
    r"\x{1a61}\x{1a63}\x{1a64}\x{aa7b}\x{aa7d}]"
)
_CONTROL = r"[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]"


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
        extends = tf.strings.regex_full_match(values, _EXTENDS)
        extends &= ~tf.strings.regex_full_match(values, _APART)
        control = tf.strings.regex_full_match(values, _CONTROL) & ~extends
        begins = ~extends | tf.roll(control, 1, 0)
        grapheme_of = tf.cumsum(tf.cast(begins, tf.int32)) - 1
        graphemes = tf.strings.unsorted_segment_join(values, grapheme_of, tf.size(values))
        graphemes = tf.gather(graphemes, grapheme_of)
        short = tf.strings.length(graphemes) <= _LONGEST

        keys, key_of = tf.unique(tf.where(short & begins, graphemes, values))
        found = [self._index.find(tf.strings.substr(keys, 0, n + 1)) for n in range(_LONGEST)]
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
    for _ in range(_LONGEST):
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
