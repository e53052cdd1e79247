"""BERT's WordPiece, without `tensorflow_text`."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Self

import tensorflow as tf

from loras_keras.backend import Tensor
from loras_keras.parsing.tokenizers.bert_normaliser import (
    bert_readings,
    legacy_readings,
    with_symbols_apart,
)
from loras_keras.parsing.tokenizers.spelling import BERT_SPECIAL, GOES_ON, PRIVATE
from loras_keras.parsing.tokenizers.tables import Readings, StringIndex
from loras_keras.parsing.tokenizers.tokenizer import Tokenizer
from loras_keras.parsing.tokenizers.units import LEGACY
from loras_keras.parsing.tokenizers.words import Characters, Words, split_words


class WordPieces(Tokenizer):
    """Takes the longest token from the left. A word that it cannot finish so is `[UNK]`.

    Args:
        vocabulary: The tokens in the order of their ids, as in BERT's `vocab.txt`.
        lowercase: BERT's `do_lower_case`.
        strip_accents: Whether to drop accents. None follows `lowercase`.
        split_chinese: Whether each Chinese character is a word.
        longest_word: The number of characters above which a word is `[UNK]`.
        split_symbols: Whether an emoji, or any symbol that would make its word `[UNK]`, is a word.
        **adaptation: As in `Tokenizer`. With `legacy` slot edges, the last four are ignored.
    """

    def __init__(
        self,
        vocabulary: Sequence[str],
        lowercase: bool,
        strip_accents: bool | None = None,
        split_chinese: bool = True,
        longest_word: int = 100,
        split_symbols: bool = False,
        **adaptation: Any,
    ) -> None:
        super().__init__(vocabulary, BERT_SPECIAL[:3], **adaptation)
        self.lowercase, self.split_chinese = lowercase, split_chinese
        self.strip_accents = lowercase if strip_accents is None else strip_accents
        self.longest_word, self.split_symbols = longest_word, split_symbols
        self._unknown = self.vocabulary.index("[UNK]")
        self._index = StringIndex(self.vocabulary)
        if self.slot_edges == LEGACY:
            readings = legacy_readings(lowercase)
        else:
            readings = bert_readings(lowercase, self.strip_accents, split_chinese)
            if split_symbols:
                readings = with_symbols_apart(readings, lambda s: GOES_ON + s not in self._known)
        self._read = Readings(readings)

    @classmethod
    def learn(cls, texts: Sequence[str], size: int) -> Self:
        """Takes the characters of `texts`, and then its most frequent words up to `size`."""
        spaced = split_words(tf.constant([text.lower().encode() for text in texts]))[0]
        words = Counter(word.decode().strip() for word in spaced.flat_values.numpy())
        letters = sorted(set("".join(words)))
        tokens = [*BERT_SPECIAL[:4], *letters, *(GOES_ON + letter for letter in letters)]
        frequent = [word for word, count in words.most_common() if count > 1 and len(word) > 1]
        tokens += frequent[: max(size - len(tokens), 0)]
        return cls(tokens, lowercase=True, strip_accents=False, slot_edges=None)

    @classmethod
    def from_keras_nlp(cls, tokenizer: Any) -> Self:
        return cls(tokenizer.get_vocabulary(), tokenizer.lowercase, slot_edges=None)

    def config(self) -> dict[str, Any]:
        more = "strip_accents", "split_chinese", "longest_word", "split_symbols"
        names = "lowercase", *(() if self.slot_edges == LEGACY else more)
        return super().config() | {name: getattr(self, name) for name in names}

    def adapted(self, *rows: Any, split_symbols: bool = True, **settings: Any) -> Self:
        return super().adapted(*rows, **settings).changed(split_symbols=split_symbols)

    def _words(self, characters: Characters) -> Words:
        if self.slot_edges == LEGACY:
            return Words.as_typed(characters)
        return Words.as_read(tf.strings.regex_replace(self._read(characters.values), PRIVATE, ""))

    def _encode(self, words: Tensor, usable: Tensor) -> tuple[Tensor, Tensor]:
        if self.slot_edges == LEGACY:
            return self._encode_typed(words, usable)
        too_long = tf.strings.length(words, unit="UTF8_CHAR") > self.longest_word
        return self._longest_first(words, usable, too_long)

    def _encode_typed(self, words: Tensor, usable: Tensor) -> tuple[Tensor, Tensor]:
        """Encodes the words of `split_words`. The last token of each covers all of it."""
        characters = tf.strings.unicode_split(words, "UTF-8")
        read = characters.with_flat_values(self._read(characters.flat_values))
        read = tf.strings.reduce_join(read, axis=1)
        # BERT splits a contraction after its apostrophe. No token holds a space, so it is [UNK].
        parts = tf.strings.split(tf.strings.regex_replace(read, "^'(.)", "'\n\\1"), "\n")
        spelled = tf.where(parts.flat_values == "", " ", parts.flat_values)
        ids = self._longest_first(spelled, usable, tf.zeros_like(spelled, tf.bool))[0]
        ids = tf.RaggedTensor.from_row_splits(
            ids.flat_values, tf.gather(ids.row_splits, parts.row_splits), validate=False
        )
        failed = tf.reduce_any(tf.equal(ids, self._unknown), axis=1)
        first = tf.range(tf.size(ids.flat_values)) == tf.gather(ids.row_splits, ids.value_rowids())
        fails = tf.gather(failed, ids.value_rowids())
        ids = tf.ragged.boolean_mask(
            ids.with_flat_values(tf.where(fails, self._unknown, ids.flat_values)),
            ids.with_flat_values(first | ~fails),
        )
        sizes = tf.strings.length(tf.strings.strip(words))
        return ids, tf.scatter_nd(ids.row_limits()[:, None] - 1, sizes, tf.shape(ids.flat_values))

    def _longest_first(
        self, words: Tensor, usable: Tensor, refused: Tensor
    ) -> tuple[Tensor, Tensor]:
        lattice = self._index.lattice(words, usable, GOES_ON)
        sizes = tf.reduce_max(tf.where(lattice.ids >= 0, tf.range(self._index.longest) + 1, 1), 1)
        ids = tf.gather(lattice.ids, sizes - 1, batch_dims=1)
        begins = lattice.walk(sizes, lattice.firsts)
        stuck = tf.cast(begins & (ids < 0), tf.int32)
        refused |= tf.math.unsorted_segment_sum(stuck, lattice.word_of, tf.size(words)) > 0
        unknown = tf.gather(refused, lattice.word_of)
        begins = tf.where(unknown, lattice.depths() == 0, begins)
        return lattice.ragged(tf.where(unknown, self._unknown, ids), begins)

    def _avoidable(self, token: str) -> bool:
        letters = token.removeprefix(GOES_ON)
        smaller = {token[: len(token) - len(letters) + 1], *(GOES_ON + c for c in letters[1:])}
        return token not in BERT_SPECIAL and len(letters) > 1 and smaller <= self._known
