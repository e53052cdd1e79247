"""Finds a language's words in a text, however they are spaced, accented or abbreviated."""

import functools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable

import babel

from loras_keras.parsing.values.chart import Edge, Scanner
from loras_keras.parsing.values.context import Context
from loras_keras.parsing.values.languages import table_of
from loras_keras.parsing.values.languages.table import Word

# Thai, Lao, Burmese, Khmer, Chinese, Japanese and Korean need no space after a word.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3000-\u9fff\uac00-\ud7af]")
_JOINERS = " -'."  # `mid-night`, `o'clock` and `p. m.` are one word each
_JOINING_HYPHEN = re.compile(r"(?<=\w)-(?=[^\W\d])")
_LEADING_MARKS = re.compile(r"^(?:[ !?]|,(?!\d))+")  # the comma of `,5` is a decimal point
# The dot of a lowered `İ`, invisible breaks and marks of direction, and Arabic's optional vowels.
_SILENT = "\u0307\u00ad\u200b\u200e\u200f" + "".join(map(chr, range(0x64B, 0x653)))
_SAME_MARKS = str.maketrans("’ʼ‐−⁄、،。٫", "''--/,,..", _SILENT)
_ABBREVIATION_DOT = re.compile(r"\.| \.(?!\d)")
_ELISION = re.compile("'(?=[aeiouh])")  # as in `un'ora`
_LONGEST_INITIALS = 3
# Many languages write a number as one word, as in `zweihundertdrei`.
_NUMERALS = {"cardinal", "term", "scale", "denominator", "and", "and_half"}


def normalised(text: str) -> str:
    """Returns the text as the scanners read it: in lower case, with plain digits and marks."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", "".join(map(_kept_apart, text)))
    text = text.casefold().translate(_SAME_MARKS)
    text = _JOINING_HYPHEN.sub(" ", " ".join(text.split())).rstrip(" ,!?")
    return _LEADING_MARKS.sub("", text)


def _kept_apart(character: str) -> str:
    """Keeps `1½` from becoming `11/2`, and `2²` from becoming 22."""
    if unicodedata.category(character) != "No":
        return character
    return f" {character} " if "<fraction>" in unicodedata.decomposition(character) else "^"


class Vocabulary:
    """The meanings of a language's words. A word may have several."""

    def __init__(self, words: Iterable[Word], compounds: Iterable[str] = ()) -> None:
        self._meanings: dict[str, set[tuple[str, Hashable]]] = defaultdict(set)
        self._compounds = set(compounds)
        for symbol, value, spelling in words:
            self._meanings[key_of(spelling)].add((symbol, value))
        spelled = set(self._meanings) - {""}
        for key in spelled:
            for variant in _without_accents(key) - spelled:
                self._meanings[variant] |= self._meanings[key]
        self._prefixes = {key[:end] for key in self._meanings for end in range(1, len(key) + 1)}

    def scan(self, text: str, start: int) -> list[Edge]:
        """Returns the longest words of each symbol, so that `thirty-one` is never two numbers."""
        longest: dict[str, list[Edge]] = {}
        partial: dict[str, list[Edge]] = {}
        key = ""
        for end, character in enumerate(text[start:], start + 1):
            if character in _JOINERS:
                if not key or (character == "." and len(key) > _LONGEST_INITIALS):
                    break
                following = text[end : end + 1]
                if (key[-1] + following).isdecimal() or (len(key) == 1 and following == "$"):
                    break  # two numbers stay two, and `a $5 fee` has no `A$`
            elif (key := key + character) not in self._prefixes:
                break
            elif key in self._meanings:
                # The `twenty seven` of `twenty seventeen` does not displace `twenty`.
                found = self._edges(key, text, start, end)
                if _is_boundary(text, end):
                    longest |= found
                    partial = {name: own for name, own in partial.items() if name not in found}
                else:
                    partial |= found
        if "part" in longest:  # `am Morgen` is in the morning, and never on tomorrow
            longest.pop("on", None)
        return [edge for edges in (*longest.values(), *partial.values()) for edge in edges]

    def _edges(self, key: str, text: str, start: int, end: int) -> dict[str, list[Edge]]:
        edges = defaultdict(list)
        is_whole = _is_boundary(text, start) and _is_boundary(text, end)
        dot = _ABBREVIATION_DOT.match(text, end) if key[-1].isalpha() else None
        end += bool(_ELISION.match(text, end))
        for symbol, value in self._meanings[key]:
            if symbol in _NUMERALS:
                edges[symbol].append(
                    Edge(symbol, value, dot.end() if dot and symbol == "scale" else end)
                )
            elif is_whole or (symbol in self._compounds and len(key) > 2):
                edges[symbol].append(Edge(symbol, value, dot.end() if dot else end))
        return edges


def scanner_of(library_words: Callable[[babel.Locale], Iterable[Word]]) -> Scanner:
    """Returns a scanner for the words that libraries have. A language loads on first use.

    Where our table lists the same spelling for the same symbol, it wins.
    """

    @functools.cache
    def vocabulary(locale: babel.Locale) -> Vocabulary:
        table = table_of(locale.language)
        ours = {(word.symbol, key_of(word.spelling)) for word in table}
        words = (w for w in library_words(locale) if (w.symbol, key_of(w.spelling)) not in ours)
        return Vocabulary(words, table.compounds)

    return lambda text, start, context: vocabulary(context.locale).scan(text, start)


def scan_table(text: str, start: int, context: Context) -> list[Edge]:
    """Scans for the words of our own table."""
    return _table_vocabulary(context.locale.language).scan(text, start)


@functools.cache
def _table_vocabulary(language: str) -> Vocabulary:
    return Vocabulary(table_of(language), table_of(language).compounds)


def key_of(spelling: str) -> str:
    return "".join(character for character in normalised(spelling) if character not in _JOINERS)


def _without_accents(key: str) -> set[str]:
    """Returns the ways to type a word of the Latin alphabet on a keyboard without accents."""
    if key.isascii():
        return set()
    bare = re.sub("[\u0300-\u036f]", "", decomposed := unicodedata.normalize("NFD", key))
    return {variant for variant in (bare, decomposed.replace("\u0308", "e")) if variant.isascii()}


def _is_boundary(text: str, place: int) -> bool:
    pair = text[max(place - 1, 0) : place + 1]
    if len(pair) < 2 or _UNSPACED.search(pair):
        return True
    are_letters = all(unicodedata.category(character)[0] in "LM" for character in pair)
    return not (are_letters or pair.isdecimal())
