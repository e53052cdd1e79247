"""What BERT reads in place of each character."""

import string
import unicodedata
from collections.abc import Callable, Sequence
from functools import cache

import tokenizers

from loras_keras.parsing.tokenizers.spelling import CASED

# Outside these, BERT changes only the private characters, which it drops.
_CODES = (range(0xD800), range(0xF900, 0x30000), range(0xE0000, 0xE0200))
_EMOJI = (range(0x1F000, 0x1FB00), range(0xFE00, 0xFE10))  # with the newest, and their selectors


def read_characters(
    characters: Sequence[str], lowercase: bool, strip_accents: bool, split_chinese: bool
) -> list[str]:
    """Asks the `tokenizers` library, whose Unicode tables differ from Python's.

    A character that is a word by itself gets a space on each side.
    """
    normaliser = tokenizers.normalizers.BertNormalizer(
        True, split_chinese, strip_accents, lowercase
    )
    read = normaliser.normalize_str("|".join(c.strip("|") for c in characters))
    marks = [c for c in set(read) - {"|"} if unicodedata.category(c)[0] in "PSM"]
    split = tokenizers.pre_tokenizers.BertPreTokenizer().pre_tokenize_str
    alone = {ord(c): f" {c} " for c in marks if c in string.punctuation or len(split(f"a{c}")) > 1}
    pairs = zip(characters, read.translate(alone).split("|"), strict=True)
    return [" | " if c == "|" else reading for c, reading in pairs]


@cache
def bert_readings(lowercase: bool, strip_accents: bool, split_chinese: bool) -> dict[int, str]:
    """Tabulates `read_characters`, by the sorted code points that it changes."""
    characters = [chr(code) for codes in _CODES for code in codes]
    readings = read_characters(characters, lowercase, strip_accents, split_chinese)
    return {ord(c): read for c, read in zip(characters, readings, strict=True) if read != c}


def is_symbol(code: int) -> bool:
    is_emoji = any(code in codes for codes in _EMOJI)
    return is_emoji or (code < CASED and unicodedata.category(chr(code))[0] == "S")


def with_symbols_apart(
    readings: dict[int, str], is_unknown: Callable[[str], bool]
) -> dict[int, str]:
    """Makes a word of each unknown symbol, so that `Tom🙂` still has the token `tom`."""
    read = ((code, readings.get(code, chr(code))) for code in _symbols())
    apart = {code: f" {text} " for code, text in read if text.strip() and is_unknown(text.strip())}
    return dict(sorted((readings | apart).items()))


@cache
def _symbols() -> list[int]:
    return [*filter(is_symbol, range(CASED))]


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

    return {code: text for code in range(CASED) if (text := read(chr(code))) != chr(code)}
