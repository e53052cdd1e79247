"""The SentencePiece unigram model of XLM-R, without `tensorflow_text`."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import tensorflow as tf

from loras_keras.backend import Tensor
from loras_keras.parsing.tokenizers.charsmap import Charsmap
from loras_keras.parsing.tokenizers.spelling import SPACE, UNIGRAM_SPECIAL
from loras_keras.parsing.tokenizers.tables import Lattice, StringIndex
from loras_keras.parsing.tokenizers.tokenizer import Tokenizer, without_prefix
from loras_keras.parsing.tokenizers.words import Characters, Words

_UNKNOWN_PENALTY = 10
_LONGEST_LEARNED = 16


class Unigram(Tokenizer):
    """Cuts what lies between spaces into the tokens whose scores have the highest sum.

    Args:
        vocabulary: The tokens in the order of their ids.
        scores: Their log-probabilities.
        charsmap: SentencePiece's precompiled normaliser in Base64, if there is one.
        **adaptation: As in `Tokenizer`.
    """

    def __init__(
        self,
        vocabulary: Sequence[str],
        scores: Sequence[float],
        charsmap: str | None = None,
        **adaptation: Any,
    ) -> None:
        super().__init__(vocabulary, UNIGRAM_SPECIAL[:3], **adaptation)
        self.scores, self.charsmap = list(scores), charsmap
        self._unknown = self.vocabulary.index("<unk>")
        self._index = StringIndex(
            ["" if token in UNIGRAM_SPECIAL else token for token in vocabulary]
        )
        self._normaliser = Charsmap(charsmap) if charsmap else None
        table = np.array([-np.inf, *scores])  # the first is for the id -1
        table[self._unknown + 1] = min(scores) - _UNKNOWN_PENALTY
        self._scores = tf.constant(table)

    @classmethod
    def learn(cls, texts: Sequence[str], size: int) -> Self:
        """Takes the characters of `texts`, and then its most frequent words up to `size`."""
        words = Counter(SPACE + word for text in texts for word in text.split())
        counts = Counter(SPACE + "".join(words.elements()))
        frequent = [(w, n) for w, n in words.most_common() if n > 1 and len(w) <= _LONGEST_LEARNED]
        counts.update(dict(frequent[: max(size - len(counts) - 4, 0)]))
        total = counts.total()
        scores = [math.log(count / total) for count in counts.values()]
        return cls([*UNIGRAM_SPECIAL[:4], *counts], [0.0] * 4 + scores, slot_edges=None)

    def config(self) -> dict[str, Any]:
        return super().config() | {"scores": self.scores, "charsmap": self.charsmap}

    def _words(self, characters: Characters) -> Words:
        readings = self._normaliser(characters) if self._normaliser else characters.values
        return Words.as_read(tf.strings.regex_replace(readings, SPACE, " "))

    def _encode(self, words: Tensor, usable: Tensor) -> tuple[Tensor, Tensor]:
        lattice = self._index.lattice(SPACE + words, usable)
        sizes, ids = self._best_last_tokens(lattice)
        lasts = tf.concat([lattice.firsts, [tf.size(sizes)]], 0)[1:] - 1
        ends = tf.cast(tf.where(lattice.walk(-sizes, lasts)), tf.int32)
        starts = ends + 1 - tf.gather(sizes, ends)
        ids = tf.scatter_nd(starts, tf.gather_nd(ids, ends) + 1, tf.shape(sizes)) - 1
        # A run of unknown characters is one token.
        unknown = ids == self._unknown
        goes_on = unknown & tf.roll(unknown, 1, 0) & (lattice.depths() > 0)
        ids, sizes = lattice.ragged(ids, (ids >= 0) & ~goes_on)
        return ids, without_prefix(ids, sizes, tf.fill(tf.shape(words), len(SPACE.encode())))

    def _best_last_tokens(self, lattice: Lattice) -> tuple[Tensor, Tensor]:
        """Returns the size and the id of the last token on the best path to each character.

        This is Viterbi's search, in all words at once. The longer token wins a tie.
        """
        longest, depths = self._index.longest, lattice.depths()
        back = tf.range(longest - 1, -1, -1)
        starts = tf.range(tf.size(depths))[:, None] - back
        ids = tf.gather(tf.reshape(lattice.ids, [-1]), tf.maximum(starts, 0) * longest + back)
        ids = tf.where(back <= depths[:, None], ids, -1)
        ids = tf.where((back == 0) & (ids < 0), self._unknown, ids)
        scores = tf.gather(self._scores, ids + 1)
        # `best` has the score before a word at 0, and then the score after each character.
        sources = tf.where(back < depths[:, None], starts, 0)
        goes_on = tf.concat([depths, [0]], 0) > 0

        def step(at: Tensor, best: Tensor) -> tuple[Tensor, Tensor]:
            paths = tf.gather(best, tf.gather(sources, at)) + tf.gather(scores, at)
            at += 1
            best = tf.tensor_scatter_nd_update(best, at[:, None], tf.reduce_max(paths, 1))
            return at[tf.gather(goes_on, at)], best

        _, best = tf.while_loop(
            lambda at, _: tf.size(at) > 0,
            step,
            (lattice.firsts, tf.zeros_like(goes_on, tf.float64)),
            shape_invariants=(tf.TensorShape([None]),) * 2,
        )
        choice = tf.argmax(tf.gather(best, sources) + scores, 1, tf.int32)
        return longest - choice, tf.gather(ids, choice, batch_dims=1)

    def _avoidable(self, token: str) -> bool:
        return token not in UNIGRAM_SPECIAL and len(token) > 1 and set(token) <= self._known
