"""A few small convolutional networks over the words of an utterance, which run side by side."""

import keras
import tensorflow as tf

from loras_keras.backend import Tensor
from loras_keras.parsing.networks.transformer import Dropout

WIDTH = 128
_DILATIONS = (1, 2)


class WordConvolutions(keras.layers.Layer):
    """Gives each member of an ensemble its own states, from the same inputs."""

    def __init__(self, members: int, input_width: int) -> None:
        super().__init__(dtype="float32", name="convolutions")
        self.members = members
        self.projection = self._kernel((input_width, members * WIDTH), "projection")
        self.kernels = [
            self._kernel((members, 3 * WIDTH, WIDTH), f"kernel_{n}") for n in _DILATIONS
        ]
        self.biases = self.add_weight((len(_DILATIONS), members, 1, WIDTH), "zeros", name="biases")
        self.built = True

    def states(self, words: Tensor, counts: Tensor, hints: Tensor, dropout: Dropout) -> Tensor:
        """Returns (members, B, W, WIDTH), for rows of so many words (B, W, input width).

        Each member's `hints` (members, B, WIDTH) are added to all words of their row.
        """
        rows, length = tf.shape(words)[0], tf.shape(words)[1]
        x = tf.matmul(tf.reshape(dropout(words), [-1, words.shape[-1]]), self.projection)
        x = tf.transpose(tf.reshape(x, [rows, length, self.members, WIDTH]), [2, 0, 1, 3])
        x += hints[:, :, None]
        is_word = tf.sequence_mask(counts, length, tf.float32)[..., None]
        for index, (step, kernel) in enumerate(zip(_DILATIONS, self.kernels, strict=True)):
            middle = dropout(normalised(x)) * is_word
            padded = tf.pad(middle, [[0, 0], [0, 0], [step, step], [0, 0]])
            windows = tf.concat([padded[:, :, : -2 * step], middle, padded[:, :, 2 * step :]], 3)
            mixed = tf.matmul(tf.reshape(windows, [self.members, -1, 3 * WIDTH]), kernel)
            x += tf.reshape(tf.nn.gelu(mixed + self.biases[index]), tf.shape(x))
        return dropout(normalised(x))

    def _kernel(self, shape: tuple[int, ...], name: str) -> keras.Variable:
        limit = shape[-2] ** -0.5
        return self.add_weight(shape, keras.initializers.RandomUniform(-limit, limit), name=name)


def normalised(x: Tensor) -> Tensor:
    """Layer normalisation without weights."""
    x -= tf.reduce_mean(x, -1, keepdims=True)
    return x * tf.math.rsqrt(tf.reduce_mean(tf.square(x), -1, keepdims=True) + 1e-5)
