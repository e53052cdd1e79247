"""The networks' `look_up` in Python, for ONNX has no such ops. Tests hold the two equal."""

import re
from collections.abc import Sequence

import farmhash
import numpy as np
import re2

from loras_keras.parsing.data.lexicon import Lexicon
from loras_keras.parsing.engines.plain_tokenizer import lowercased
from loras_keras.parsing.tokenizers.rows import Row
from loras_keras.parsing.tokenizers.spelling import (
    GRAM_BUCKETS,
    GRAM_SIZES,
    MOST_VALUE_TOKENS,
    VALUE_SPACES,
)

_SPACES = re.compile(VALUE_SPACES)


class GramCounter:
    """Counts the character n-grams that `CharacterGrams` knows by these hashes."""

    def __init__(self, hashes: np.ndarray) -> None:
        self._size = len(hashes)
        self._places = {code: place for place, code in enumerate(hashes.tolist())}

    def counts(self, text: str) -> np.ndarray:
        words = (f" {word.decode()} " for word in lowercased(text).encode().split())
        grams = (w[i : i + n] for w in words for n in GRAM_SIZES for i in range(len(w) + 1 - n))
        codes = (farmhash.fingerprint64(gram.encode()) % GRAM_BUCKETS for gram in grams)
        places = [self._places[code] for code in codes if code in self._places]
        return np.bincount(np.array(places, int), minlength=self._size).astype(np.float32)


class ValueFinder:
    """Finds the runs of words that a lookup table or a pattern knows, as `KnownValues` does."""

    def __init__(self, lexicon: Lexicon, slot_labels: Sequence[str]) -> None:
        entities = lexicon.listed_entities(slot_labels)
        self._values = [{*map(_key, lexicon.values.get(entity, ()))} for entity in entities]
        self._everyday = {*map(_key, lexicon.everyday)}
        self._patterns = [
            [re2.compile(pattern.encode()) for pattern in lexicon.patterns.get(entity, ())]
            for entity in entities
        ]

    def reaches(self, text: str, row: Row) -> np.ndarray:
        reaches = np.zeros((len(row.ids), len(self._values), 2), np.int32)
        starts, ends = row.starts.tolist(), row.ends.tolist()
        for token, start in enumerate(starts[1:-1], 1):
            for end in sorted({*ends[token : token + MOST_VALUE_TOKENS]} - {-1}):
                key, typed = _key(text[start:end]), text[start:end].encode()
                for entity, patterns in enumerate(self._patterns):
                    if key in self._values[entity] or any(p.fullmatch(typed) for p in patterns):
                        reaches[token, entity, int(key in self._everyday) :] = end
        return reaches


def _key(value: str) -> str:
    return _SPACES.sub("", lowercased(value))
