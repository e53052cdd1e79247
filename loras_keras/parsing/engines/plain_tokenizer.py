"""Makes the rows of `WordPieces` and `Unigram` with the `tokenizers` library, and no TensorFlow.

That library's own pipeline has no units, and turns a typed `</s>` into a special token, so only its
normalisers and models are used. Tests hold these rows equal to TensorFlow's.
"""

import base64
from bisect import bisect_left
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any

import numpy as np
import re2
from tokenizers import models, normalizers

from loras_keras.parsing.data.limits import MAX_TEXT_BYTES, MAX_TOKENS, MAX_WORD_BYTES
from loras_keras.parsing.tokenizers import rows, spelling
from loras_keras.parsing.tokenizers.bert_normaliser import is_symbol, read_characters
from loras_keras.parsing.tokenizers.rows import Row, RowReader

_remembered = lru_cache(8192)  # characters


def _is_of(pattern: str) -> Callable[[str], bool]:
    compiled = re2.compile(pattern)
    return _remembered(lambda character: bool(compiled.fullmatch(character)))


_is_blank, _is_white_space = _is_of(spelling.BLANK), _is_of(spelling.WHITE_SPACE)
_is_private, _is_control = _is_of(spelling.PRIVATE), _is_of(spelling.CONTROL)
_is_mark, _stands_apart = _is_of(spelling.EXTENDS), _is_of(spelling.APART)


def lowercased(text: str) -> str:
    """Keeps every character in its place, as the function of that name on tensors does."""
    if text.isascii():
        return text.lower()
    lower = "".join(character.lower()[0] for character in text)
    # The library garbles a replacement that is a string but not ASCII.
    return (
        re2.sub(*(x.encode() for x in spelling.FINAL_SIGMA), lower.encode()).decode()
        if "σ" in lower
        else lower
    )


class PlainTokenizer(RowReader):
    """Takes the `config` of a `Tokenizer`."""

    special: Sequence[str]
    prefix = ""  # of each word
    model: models.Model

    def __init__(self, config: Mapping[str, Any]) -> None:
        ids = map(config["vocabulary"].index, self.special[:3])
        self.start_id, self.pad_id, self.end_id = ids
        self._slot_edges, self._ignore_case = config["slot_edges"], config["ignore_case"]

    def rows(self, texts: Sequence[str]) -> list[Row]:
        return [self._row(text) for text in texts]

    def readings(self, text: str) -> list[str]:
        """Returns what the vocabulary reads in place of each character, with plain spaces."""
        raise NotImplementedError

    def _row(self, text: str) -> Row:
        if len(text.encode("utf-8", "surrogatepass")) > MAX_TEXT_BYTES:
            return self._framed(error=rows.TOO_BIG)
        if text.encode("utf-8", "replace").decode() != text:
            return self._framed(error=rows.INVALID)
        text = lowercased(text) if self._ignore_case else text
        spaced = "".join(" " if _is_blank(character) else character for character in text)
        readings = self.readings(text)
        words = [word for word in "".join(readings).split(" ") if word]
        if error := _fault(spaced, words):
            return self._framed(error=error)
        origins = [i for i, read in enumerate(readings) for _ in read.replace(" ", "").encode()]
        pieces = list(self._pieces(words, origins))
        if len(pieces) > MAX_TOKENS:
            return self._framed(error=rows.TOO_LONG)
        ids, starts, ends = zip(*pieces, strict=True)
        return self._framed(ids, *_units(spaced, starts, ends, self._allowed_starts(spaced)))

    def _pieces(self, words: Sequence[str], origins: list[int]) -> Iterator[tuple[int, int, int]]:
        """Yields each token and its characters. `origins` has the character behind each byte."""
        done, skipped = 0, len(self.prefix.encode())
        for word in words:
            for token in self.model.tokenize(self.prefix + word):
                first, last = max(token.offsets[0] - skipped, 0), token.offsets[1] - skipped - 1
                yield token.id, origins[done + first], origins[done + max(first, last)] + 1
            done += len(word.encode())

    def _allowed_starts(self, spaced: str) -> Container[int]:
        if self._slot_edges == "tokens":
            return range(len(spaced))
        if names := self._slot_edges == "names":
            for pattern, hidden in spelling.CONTRACTIONS if {"'", "’"} & {*spaced} else ():
                spaced = re2.sub(pattern, hidden, spaced)
        return {start for start, _ in _typed_words(spaced, names)}

    def _framed(
        self,
        ids: Sequence[int] = (),
        starts: Sequence[int] = (),
        ends: Sequence[int] = (),
        error: str = "",
    ) -> Row:
        columns = [self.start_id, *ids, self.end_id], [-1, *starts, -1], [-1, *ends, -1]
        table = np.array(columns, np.int32)
        return Row(table[0], table[1], table[2], error)


class PlainWordPieces(PlainTokenizer):
    special = spelling.BERT_SPECIAL

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__(config)
        vocabulary, avoided = config["vocabulary"], set(config["avoided"])
        self.model = models.WordPiece(
            {token: i for i, token in enumerate(vocabulary) if token not in avoided},
            unk_token="[UNK]",
            max_input_chars_per_word=config["longest_word"],
        )
        options = config["lowercase"], config["strip_accents"], config["split_chinese"]
        model, split_symbols = self.model, config.get("split_symbols", False)

        @_remembered
        def read(character: str) -> str:
            (text,) = read_characters([character], *options)
            ending = spelling.GOES_ON + text.strip()
            is_unknown = (
                text.strip() and model.token_to_id(ending) is None and ending not in avoided
            )
            if split_symbols and is_unknown and is_symbol(ord(character)):
                text = f" {text} "
            return _with_plain_spaces("".join(c for c in text if not _is_private(c)))

        self._read = read

    def readings(self, text: str) -> list[str]:
        return [*map(self._read, text)]


class PlainUnigram(PlainTokenizer):
    special, prefix = spelling.UNIGRAM_SPECIAL, spelling.SPACE

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__(config)
        vocabulary, unused = config["vocabulary"], {*config["avoided"], *self.special}
        # No word holds a space, so those tokens are never found, and keep their ids.
        tokens = (f" {token}" if token in unused else token for token in vocabulary)
        scored = list(zip(tokens, config["scores"], strict=True))
        self.model = models.Unigram(scored, vocabulary.index("<unk>"))
        steps: list[Any] = [normalizers.Replace(spelling.SPACE, " ")]
        if config["charsmap"]:
            steps.insert(0, normalizers.Precompiled(base64.b64decode(config["charsmap"])))
        normalise = normalizers.Sequence(steps).normalize_str
        self._read = _remembered(lambda grapheme: _with_plain_spaces(normalise(grapheme)))

    def readings(self, text: str) -> list[str]:
        """A grapheme that is replaced as a whole is read in place of its first character."""
        readings = [*map(self._read, text)]
        for start, end in _long_graphemes(text):
            if len(text[start:end].encode()) <= spelling.LONGEST_GRAPHEME:
                whole = self._read(text[start:end])
                if whole != "".join(readings[start:end]):
                    readings[start:end] = [whole, *[""] * (end - start - 1)]
        return readings


PLAIN_TOKENIZERS = {"word_pieces": PlainWordPieces, "unigram": PlainUnigram}


def _with_plain_spaces(text: str) -> str:
    return "".join(" " if _is_white_space(character) else character for character in text)


def _long_graphemes(text: str) -> Iterator[tuple[int, int]]:
    """Yields the start and the end of each run of marks, with the character that they extend."""
    end = 0
    for extends, run in groupby(text, lambda c: _is_mark(c) and not _stands_apart(c)):
        start, end = end, end + len(list(run))
        if extends:
            yield start - (start > 0 and not _is_control(text[start - 1])), end


def _typed_words(spaced: str, names: bool = False) -> Iterator[tuple[int, str]]:
    """Yields the words of `split_words`, each after its start."""
    for match in re2.finditer(spelling.NAME if names else spelling.WORD, " " + spaced):
        yield match.end() - 1 - len(word := match[0].lstrip(" ")), word


def _fault(spaced: str, words: Sequence[str]) -> str | None:
    if not words or not spaced.strip(" "):
        return rows.IS_BLANK
    if len(words) > MAX_TOKENS:
        return rows.TOO_LONG
    if len(spaced.encode()) > MAX_WORD_BYTES and any(
        len(word.encode()) > MAX_WORD_BYTES for _, word in _typed_words(spaced)
    ):
        return rows.TOO_WIDE
    return rows.TOO_LONG if max(map(len, words)) > rows.MAX_RUN else None


def _units(
    spaced: str, starts: Sequence[int], ends: Sequence[int], allowed: Container[int]
) -> tuple[list[int], list[int]]:
    """Returns the start and the end of each token's unit, as `unit_spans` does."""
    visible = [i for i, character in enumerate(spaced) if character != " "]
    firsts, unit_of, ended = [0], [0], spaced + " "  # each unit's first among the visible
    for before, start in zip(ends, starts[1:], strict=False):
        joint = bisect_left(visible, min(ended.index(" ", before), start))
        if before <= start and firsts[-1] < joint < len(visible) and visible[joint] in allowed:
            firsts.append(joint)
        unit_of.append(len(firsts) - 1)
    firsts.append(len(visible))
    return [visible[firsts[i]] for i in unit_of], [visible[firsts[i + 1] - 1] + 1 for i in unit_of]
