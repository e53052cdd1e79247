"""What a tokenizer makes of a Python string, and why it refuses one. It needs no TensorFlow."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from loras_keras.parsing.data.limits import MAX_TEXT_BYTES, MAX_TOKENS, MAX_WORD_BYTES

MAX_RUN = 16 * MAX_TOKENS  # characters without a space; SentencePiece's tokens have at most 16

TOO_BIG = f"the utterance is longer than {MAX_TEXT_BYTES} bytes"
TOO_LONG = f"the utterance is longer than {MAX_TOKENS} tokens"
TOO_WIDE = f"a word is longer than {MAX_WORD_BYTES} bytes"
INVALID = "the utterance is not valid UTF-8"
IS_BLANK = "the utterance is blank"

_OVER_A_LIMIT = TOO_BIG, TOO_LONG, TOO_WIDE
_MOST_CHARACTERS = MAX_TEXT_BYTES // 4
_UP_TO_LAST_SPACE = re.compile(r"(.*\S)\s", re.DOTALL)


class Row(NamedTuple):
    """One row of `Tokens`, without its padding."""

    ids: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    error: str


class RowReader:
    """The part of a tokenizer that both engines have."""

    pad_id: int

    def rows(self, texts: Sequence[str]) -> list[Row]:
        """Tokenizes any number of Python strings."""
        raise NotImplementedError

    def within_limits(self, texts: Sequence[str]) -> list[str]:
        """Returns the texts, with each one that is too long cut after its last word that fits."""
        fitting = list(texts)
        low = {i: 0 for i, row in enumerate(self.rows(texts)) if row.error in _OVER_A_LIMIT}
        high = {i: min(len(texts[i]), _MOST_CHARACTERS) for i in low}
        while middle := {i: (low[i] + high[i]) // 2 for i in low if high[i] - low[i] > 1}:
            rows = self.rows([texts[i][:end] for i, end in middle.items()])
            for (i, end), row in zip(middle.items(), rows, strict=True):
                (high if row.error in _OVER_A_LIMIT else low)[i] = end
        for i, end in low.items():
            words = _UP_TO_LAST_SPACE.match(texts[i], 0, end + 1)
            fitting[i] = words[1] if words and words.end() > end / 2 else texts[i][:end]
        return fitting
