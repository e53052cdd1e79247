"""What BERT reads in place of each character."""

import string
import unicodedata
from collections.abc import Callable
from functools import cache

import tensorflow as tf
import tokenizers

from loras_keras.backend import Tensor
from loras_keras.parsing.tokenizers.tables import look_up

# Outside these, BERT changes only the private characters, which it drops.
_CODES = (range(0xD800), range(0xF900, 0x30000), range(0xE0000, 0xE0200))
_CASED = 0x20000  # no later character has a case or an accent
_EMOJI = (range(0x1F000, 0x1FB00), range(0xFE00, 0xFE10))  # with the newest, and their selectors


class Readings:
    """Replaces some characters, given by their sorted code points, with strings."""

    def __init__(self, changed: dict[int, str]) -> None:
        self._codes = tf.constant(list(changed), tf.int32)
        self._readings = tf.constant(list(changed.values()), tf.string)

    def __call__(self, characters: Tensor) -> Tensor:
        codes = tf.strings.unicode_decode(characters, "UTF-8").flat_values
        return look_up(self._codes, self._readings, codes, characters)


@cache
def bert_readings(lowercase: bool, strip_accents: bool, split_chinese: bool) -> dict[int, str]:
    """Tabulates the `tokenizers` library, whose Unicode tables differ from Python's.

    A character that is a word by itself gets a space on each side.
    """
    normaliser = tokenizers.normalizers.BertNormalizer(
        True, split_chinese, strip_accents, lowercase
    )
    characters = [chr(code) for codes in _CODES for code in codes if chr(code) != "|"]
    marks = [c for c in characters if unicodedata.category(c)[0] in "PSM"]
    split = tokenizers.pre_tokenizers.BertPreTokenizer().pre_tokenize_str
    alone = {ord(c): f" {c} " for c in marks if c in string.punctuation or len(split(f"a{c}")) > 1}
    readings = normaliser.normalize_str("|".join(characters)).translate(alone).split("|")
    changed = {ord(c): read for c, read in zip(characters, readings, strict=True) if read != c}
    return dict(sorted((changed | {ord("|"): " | "}).items()))


def with_symbols_apart(
    readings: dict[int, str], is_unknown: Callable[[str], bool]
) -> dict[int, str]:
    """Makes a word of each unknown symbol, so that `Tom🙂` still has the token `tom`."""
    read = ((code, readings.get(code, chr(code))) for code in _symbols())
    apart = {code: f" {text} " for code, text in read if text.strip() and is_unknown(text.strip())}
    return dict(sorted((readings | apart).items()))


@cache
def _symbols() -> set[int]:
    return {c for c in range(_CASED) if unicodedata.category(chr(c))[0] == "S"}.union(*_EMOJI)


@cache
def legacy_readings(lowercase: bool) -> dict[int, str]:
    """Returns the readings for words that are already split, which lose their spaces."""

    def read(character: str) -> str:
        if character == " " or unicodedata.category(character) == "Cf":
            return ""
        if not lowercase:
            return character
        parts = unicodedata.normalize("NFD", character.lower())
        return "".join(part for part in parts if unicodedata.category(part) != "Mn")

    return {code: text for code in range(_CASED) if (text := read(chr(code))) != chr(code)}
