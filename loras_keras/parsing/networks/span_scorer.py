"""Scores every span of an utterance for every chain of labels."""

from collections.abc import Sequence

import keras
import tensorflow as tf

from loras_keras.backend import Tensor
from loras_keras.parsing.networks.parser_network import small_weights
from loras_keras.parsing.networks.transformer import Packing

WIDTH = 256
_FIRST_BIAS = -6.0  # nearly all spans have no label
_WIDTH_STEPS = (2, 3, 4, 5, 6, 8, 12, 20)  # in words; a span's vector knows which it has reached


class SpanGrid:
    """The N spans of rows that have `counts` words, in a grid (B, start, width − 1) of that `size`.

    Attributes:
        widths: (N,): how many words each span has.
    """

    def __init__(self, counts: Tensor, size: Tensor) -> None:
        cell, row = tf.range(size * size)[None], tf.range(tf.size(counts))[:, None] * size
        starts, widths = cell // size, cell % size + 1
        self.counts, self.size = counts, size
        self._packing = Packing(starts + widths <= counts[:, None])
        self._first = self._packing.pack(row + starts)
        self._last = self._packing.pack(row + tf.minimum(starts + widths, size) - 1)
        self.widths = self._last - self._first + 1

    def at_first(self, x: Tensor) -> Tensor:
        """Returns (N, width), from the words' (B, size, width). So do the next two."""
        return tf.gather(tf.reshape(x, [-1, x.shape[-1]]), self._first)

    def at_last(self, x: Tensor) -> Tensor:
        return tf.gather(tf.reshape(x, [-1, x.shape[-1]]), self._last)

    def summed(self, x: Tensor) -> Tensor:
        totals = tf.cumsum(x, 1)
        return self.at_last(totals) - self.at_first(totals - x)

    def as_grid(self, x: Tensor, filler: float) -> Tensor:
        """Returns (B, size², width), from the spans' (N, width)."""
        is_span = self._packing.real[..., None]
        return tf.where(is_span, self._packing.unpack(x), tf.constant(filler, x.dtype))

    def index(self, starts: Tensor, widths: Tensor) -> Tensor:
        """Returns the places among the N of some spans (B, M). What is no span gets any place."""
        places = self._packing.unpack(tf.range(tf.size(self.widths)))
        cells = tf.clip_by_value(starts * self.size + widths - 1, 0, self.size * self.size - 1)
        return tf.gather(places, cells, batch_dims=1)

    def pick(self, x: Tensor, starts: Tensor, widths: Tensor) -> Tensor:
        """Returns (B, M, width), from the spans' (N, width)."""
        return tf.gather(x, self.index(starts, widths))


class LabelVectors(keras.layers.Layer):
    """A vector for each label: a projection of the words in its name, and a part of its own.

    So a label with few rows borrows from those with a similar name.
    """

    def __init__(self, labels: Sequence[str], name_width: int, width: int, name: str) -> None:
        super().__init__(dtype="float32", name=name)
        self.labels, shape = tuple(labels), (len(labels), name_width)
        self.names = self.add_weight(shape, "zeros", trainable=False, name="names")
        self.rows = self.add_weight((len(labels), width), small_weights(), name="rows")
        self.projection = self.add_weight((name_width, width), small_weights(), name="projection")
        self.built = True

    def vectors(self) -> Tensor:
        return self.rows + tf.matmul(self.names, self.projection)


class SpanScorer(keras.layers.Layer):
    """A span's vector comes from its first and last word, their neighbours, its mean and its width.

    Its score is the product with a chain's vector. Its first word, its last word and each of its
    words add a score of their own, as they would in a tagger.
    """

    def __init__(self, chains: Sequence[str], width: int) -> None:
        super().__init__(dtype="float32", name="spans")
        self.chains, steps = tuple(chains), len(_WIDTH_STEPS) + 1
        self.projection = self.add_weight((width, 8 * WIDTH), small_weights(), name="projection")
        self.sentence = self.add_weight((width, WIDTH), small_weights(), name="sentence")
        self.widths = self.add_weight((steps, WIDTH), small_weights(), name="widths")
        start = keras.initializers.Constant(_FIRST_BIAS)
        self.bias = self.add_weight((len(chains),), start, name="bias")
        self.built = True

    def logits(
        self, words: Tensor, sentence: Tensor, intent: Tensor, chains: Tensor, grid: SpanGrid
    ) -> Tensor:
        """Returns (N, chains), for the N spans of the grid.

        Args:
            words: (B, 1 + size + 1, width): the words' states, between those of the row's ends.
            sentence: (B, width).
            intent: (B, WIDTH): the vector of each row's root intent.
            chains: (chains, WIDTH): their vectors.
            grid: The spans of those words.
        """
        projected = tf.matmul(tf.reshape(words, [-1, words.shape[-1]]), self.projection)
        projected = tf.reshape(projected, [tf.shape(words)[0], -1, 8 * WIDTH])
        first, last, before, after, mean, *own = tf.split(projected, 8, 2)
        of_row = (tf.matmul(sentence, self.sentence) + intent)[:, None]
        steps = tf.reduce_sum(tf.cast(grid.widths[:, None] >= _WIDTH_STEPS, tf.int32), 1)
        hidden = grid.at_first(first[:, 1:-1] + before[:, :-2] + of_row)
        hidden += grid.at_last(last[:, 1:-1] + after[:, 2:]) + tf.gather(self.widths, steps)
        hidden += grid.summed(mean[:, 1:-1]) / tf.cast(grid.widths, tf.float32)[:, None]
        begins, ends, inside = (tf.matmul(x[:, 1:-1], chains, transpose_b=True) for x in own)
        of_words = grid.at_first(begins) + grid.at_last(ends) + grid.summed(inside)
        return tf.matmul(tf.nn.gelu(hidden), chains, transpose_b=True) + of_words + self.bias
