"""BERT's WordPiece, without `tensorflow_text`."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import tensorflow as tf

from loras_keras.backend import Tensor
from loras_keras.parsing.tokenizers.tokenizer import Tokenizer, split_words

_SPECIAL = ("[CLS]", "[PAD]", "[SEP]")
_UNKNOWN, _GOES_ON = "[UNK]", "##"
_PLANES = 0x20000  # no later character has a case or an accent


class WordPieces(Tokenizer):
    """Takes the longest token from the left. A word that it cannot finish so is `[UNK]`.

    Args:
        vocabulary: The tokens in the order of their ids, as in BERT's `vocab.txt`.
        lowercase: Whether to read words in lower case and without accents.
    """

    def __init__(self, vocabulary: Sequence[str], lowercase: bool) -> None:
        super().__init__(vocabulary, _SPECIAL)
        self.lowercase = lowercase
        self._unknown = self.vocabulary.index(_UNKNOWN)
        self._longest = max(map(len, vocabulary))
        hashes = _hashed(tf.constant(self.vocabulary)).numpy()
        self._ids = tf.constant(np.argsort(hashes), tf.int32)
        self._hashes = tf.constant(np.sort(hashes))
        changed = {c: text for c in range(_PLANES) if (text := self._read(chr(c))) != chr(c)}
        self._changed = tf.constant(list(changed), tf.int32)
        self._readings = tf.constant(list(changed.values()), tf.string)

    @classmethod
    def learn(cls, texts: Sequence[str], size: int) -> Self:
        """Takes the characters of `texts`, and then its most frequent words up to `size`."""
        spaced = split_words(tf.constant([text.lower().encode() for text in texts]))[0]
        words = Counter(word.decode().strip() for word in spaced.flat_values.numpy())
        letters = sorted(set("".join(words)))
        tokens = [*_SPECIAL, _UNKNOWN, *letters, *(_GOES_ON + letter for letter in letters)]
        frequent = [word for word, count in words.most_common() if count > 1 and len(word) > 1]
        return cls(tokens + frequent[: max(size - len(tokens), 0)], lowercase=True)

    @classmethod
    def from_keras_nlp(cls, tokenizer: Any) -> Self:
        return cls(tokenizer.get_vocabulary(), tokenizer.lowercase)

    def config(self) -> dict[str, Any]:
        return {"vocabulary": self.vocabulary, "lowercase": self.lowercase}

    def _read(self, character: str) -> str:
        if character == " " or unicodedata.category(character) == "Cf":
            return ""
        if not self.lowercase:
            return character
        parts = unicodedata.normalize("NFD", character.lower())
        return "".join(part for part in parts if unicodedata.category(part) != "Mn")

    def _normalised(self, words: Tensor) -> Tensor:
        characters = tf.strings.unicode_split(words, "UTF-8")
        codes = tf.strings.unicode_decode(words, "UTF-8").flat_values
        flat = _look_up(self._changed, self._readings, codes, characters.flat_values)
        return tf.strings.reduce_join(characters.with_flat_values(flat), axis=1)

    def _encode(self, words: Tensor) -> Tensor:
        words = self._normalised(words)
        lengths = tf.strings.length(words, unit="UTF8_CHAR")
        sizes = tf.range(1, self._longest + 1)
        # BERT splits a contraction after its apostrophe.
        first = tf.cast(tf.strings.regex_full_match(words, "'.+"), tf.int32)

        def step(done: Tensor, ids: Tensor, failed: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            shape = [tf.size(words), self._longest]
            grid = (tf.broadcast_to(x, shape) for x in (words[:, None] + " ", done[:, None], sizes))
            pieces = tf.strings.substr(*grid, unit="UTF8_CHAR")
            pieces = tf.where(done > first, _GOES_ON, "")[:, None] + pieces
            matches = _look_up(self._hashes, self._ids, tf.reshape(_hashed(pieces), [-1]), -1)
            matches = tf.where(sizes <= (lengths - done)[:, None], tf.reshape(matches, shape), -1)
            size = tf.reduce_max(tf.where(matches >= 0, sizes, 0), axis=1)
            token = tf.gather(matches, tf.maximum(size - 1, 0), batch_dims=1)
            failed |= (size == 0) & (done < lengths)
            return (
                tf.where(failed, lengths, done + size),
                tf.concat([ids, token[:, None]], 1),
                failed,
            )

        _, ids, failed = tf.while_loop(
            lambda done, *_: tf.reduce_any(done < lengths),
            step,
            (tf.zeros_like(lengths), tf.zeros_like(lengths)[:, None][:, :0], lengths == 0),
            shape_invariants=tuple(map(tf.TensorShape, ([None], [None, None], [None]))),
        )
        unknown = tf.where(failed, self._unknown, -1)[:, None]
        ids = tf.concat([unknown, tf.where(failed[:, None], -1, ids)], 1)
        return tf.ragged.boolean_mask(ids, ids >= 0)


def _hashed(tokens: Tensor) -> Tensor:
    return tf.strings.to_hash_bucket_fast(tokens, 2**62)


def _look_up(keys: Tensor, values: Tensor, wanted: Tensor, default: Tensor) -> Tensor:
    """A table that is no resource, so a SavedModel need not set it up. `keys` are sorted."""
    places = tf.minimum(tf.searchsorted(keys, wanted), tf.size(keys) - 1)
    return tf.where(tf.gather(keys, places) == wanted, tf.gather(values, places), default)
