"""The byte-level BPE of BART and RoBERTa."""

import json
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import tensorflow as tf
import tokenizers

from loras_keras.backend import Tensor
from loras_keras.parsing.tokenizers.tokenizer import Tokenizer, without_prefix
from loras_keras.parsing.tokenizers.words import split_words

SPECIAL = ("<s>", "<pad>", "</s>", "<unk>", "<mask>")


class BytePairs(Tokenizer):
    """Reads a lower-case word as capitalised if that takes fewer tokens.

    People type `nevada`, which BART knows only as `Nevada`.

    Args:
        vocabulary: The tokens in the order of their ids, spelled as in BART's `vocab.json`.
        merges: Pairs of tokens with a space between them, the first to apply first.
        **adaptation: As in `Tokenizer`.
    """

    def __init__(self, vocabulary: Sequence[str], merges: Sequence[str], **adaptation: Any) -> None:
        super().__init__(vocabulary, SPECIAL[:3], **adaptation)
        self.merges = list(merges)
        self._spelled: dict[str, list[int]] = {}
        index = {token: i for i, token in enumerate(vocabulary)}
        self._byte_ids = tf.constant([index[symbol] for symbol in _byte_symbols()], tf.int32)
        pairs = [merge.split(" ") for merge in merges]
        # The last entry is what a search finds for a pair beyond all the others.
        keys = np.array([index[a] * self.size + index[b] for a, b in pairs] + [self.size**2])
        self._pair_keys = tf.constant(np.sort(keys), tf.int64)
        self._pair_ranks = tf.constant(np.argsort(keys, kind="stable"), tf.int32)
        self._merged_ids = tf.constant([index[a + b] for a, b in pairs] + [0], tf.int32)
        self._sizes = tf.constant([len(token) for token in vocabulary], tf.int32)

    @classmethod
    def learn(cls, texts: Sequence[str], size: int) -> Self:
        """Learns at most `size` tokens from `texts`."""
        words = split_words(tf.constant([text.encode() for text in texts]))[0].flat_values.numpy()
        symbols = _byte_symbols()
        learner = tokenizers.Tokenizer(tokenizers.models.BPE())
        trainer = tokenizers.trainers.BpeTrainer(
            vocab_size=size,
            min_frequency=2,
            special_tokens=list(SPECIAL[:3]),
            initial_alphabet=symbols,
            show_progress=False,
        )
        learner.train_from_iterator(("".join(symbols[b] for b in word) for word in words), trainer)
        model = json.loads(learner.to_str())["model"]
        vocabulary = sorted(model["vocab"], key=model["vocab"].get)
        return cls(vocabulary, [*map(" ".join, model["merges"])], slot_edges=None)

    @classmethod
    def from_keras_nlp(cls, tokenizer: Any) -> Self:
        merges = [merge for merge in tokenizer.merges if not merge.startswith("#version")]
        vocabulary = sorted(tokenizer.get_vocabulary(), key=tokenizer.token_to_id)
        return cls(vocabulary, merges, slot_edges=None)

    def config(self) -> dict[str, Any]:
        return super().config() | {"merges": self.merges}

    def spell(self, word: str) -> list[int]:
        """Returns the tokens of a word as it is written, with a space before it."""
        if word not in self._spelled:
            self._spelled[word] = self._merge(tf.constant([f" {word}"]), self._usable).to_list()[0]
        return self._spelled[word]

    def _encode(self, words: Tensor, usable: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the tokens of each word, or of its capitalised form if they are fewer."""
        lower = tf.strings.regex_full_match(words, " [a-z].*")
        first, rest = tf.strings.substr(words, 0, 2), tf.strings.regex_replace(words, "^ .", "")
        capitalised = tf.where(lower, tf.strings.upper(first) + rest, words)
        both = self._merge(tf.concat([words, capitalised], 0), usable)
        sizes = tf.reshape(both.row_lengths(), [2, tf.size(words)])
        ids = tf.gather(
            both, tf.range(tf.size(words)) + tf.where(sizes[1] < sizes[0], tf.size(words), 0)
        )
        spaces = tf.cast(tf.strings.substr(words, 0, 1) == " ", tf.int32)
        return ids, without_prefix(ids, tf.gather(self._sizes, ids.flat_values), spaces)

    def _avoidable(self, token: str) -> bool:
        return len(token) > 1

    def _merge(self, words: Tensor, usable: Tensor) -> Tensor:
        """Applies, in all words at once, each word's first merge until none has one left."""
        octets = tf.io.decode_raw(tf.strings.reduce_join(words), tf.uint8)
        ids = tf.gather(self._byte_ids, tf.cast(octets, tf.int32))
        word_of = tf.repeat(tf.range(tf.size(words)), tf.strings.length(words))
        no_merge = tf.size(self._merged_ids) - 1

        def step(ids: Tensor, word_of: Tensor, _: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            position = tf.range(tf.size(ids))
            keys = tf.cast(ids, tf.int64) * self.size + tf.cast(tf.roll(ids, -1, 0), tf.int64)
            place = tf.searchsorted(self._pair_keys, keys)
            is_pair = (tf.roll(word_of, -1, 0) == word_of) & (position < tf.size(ids) - 1)
            is_pair &= tf.gather(self._pair_keys, place) == keys
            ranks = tf.gather(self._pair_ranks, place)
            is_pair &= tf.gather(usable, tf.gather(self._merged_ids, ranks))
            ranks = tf.where(is_pair, ranks, no_merge)
            # The lowest rank in each word, and of those the leftmost.
            order = tf.cast(ranks, tf.int64) * 2**32 + tf.cast(position, tf.int64)
            chosen = is_pair & (order == tf.gather(tf.math.segment_min(order, word_of), word_of))
            ids = tf.where(chosen, tf.gather(self._merged_ids, ranks), ids)
            kept = ~tf.roll(chosen, 1, 0)
            return ids[kept], word_of[kept], tf.reduce_any(chosen)

        vector = tf.TensorShape([None])
        ids, word_of, _ = tf.while_loop(
            lambda ids, word_of, changed: changed,
            step,
            (ids, word_of, tf.size(ids) > 0),
            shape_invariants=(vector, vector, tf.TensorShape([])),
        )
        return tf.RaggedTensor.from_value_rowids(
            ids, tf.cast(word_of, tf.int64), tf.size(words, tf.int64), validate=False
        )


def _byte_symbols() -> list[str]:
    """Spells the bytes as BART's vocabulary does: the invisible ones move up past U+00FF."""
    invisible = [*range(33), *range(127, 161), 173]
    return [chr(256 + invisible.index(b) if b in invisible else b) for b in range(256)]
