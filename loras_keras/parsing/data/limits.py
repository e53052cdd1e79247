"""The limits on files and utterances, and the words of a text as far as no tokenizer is needed."""

import re

MAX_FILE_BYTES = 2**30
MAX_LINE_CHARACTERS = 100_000
MAX_NESTING = 64  # of JSON and YAML

MAX_TOKENS = 256
MAX_WORD_BYTES = 256
MAX_TEXT_BYTES = 65_536

# The scripts from Thai on include those that are written without spaces.
_UNSPACED = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\u9fff\uf900-\ufaff\uff66-\uff9f"
_LETTERS = rf"[^\W\d_{_UNSPACED}]+"
_WORD = re.compile(rf"{_LETTERS}|\d+|[{_UNSPACED}]{{1,2}}|[^\w\s]+")
_INSIDE_WORD = re.compile(rf"(?<=[^\W\d_{_UNSPACED}\uac00-\ud7af]){_LETTERS}|(?<=\d)\d")


def why_too_long(utterance: str) -> str | None:
    """A tokenizer makes at least one token of each word, and may make more."""
    if len(utterance) * 4 <= MAX_WORD_BYTES:
        return None
    if len(utterance.encode(errors="surrogatepass")) > MAX_TEXT_BYTES:
        return f"the utterance is longer than {MAX_TEXT_BYTES} bytes"
    words = _WORD.findall(utterance)
    if len(words) > MAX_TOKENS:
        return f"the utterance is longer than {MAX_TOKENS} tokens"
    if any(word.isalnum() and len(word.encode()) > MAX_WORD_BYTES for word in words):
        return f"a word is longer than {MAX_WORD_BYTES} bytes"
    return None


def is_inside_word(utterance: str, offset: int) -> bool:
    return _INSIDE_WORD.match(utterance, offset) is not None


def are_many(needing: int, with_slots: int, level: str) -> bool:
    """Says whether so many of the texts with slots need a finer `level` of slot edges to get it.

    A finer level changes how all text is cut, so a typo or a miscounted offset must not choose it.
    """
    return needing >= max(3, {"words": 0.01, "tokens": 0.05}[level] * with_slots)
