"""Runs the Transformer layers of a keras-nlp backbone, from their weights.

The layers' own `call` does not suit the parser. Its cache is updated by an XLA op, which compiles
again for every shape and is not a core TensorFlow op. Its projections cover the padding too, as
einsums, which oneDNN runs slower than matrix products. A test holds the two equal.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from loras_keras.backend import Tensor, has_static_shapes
from loras_keras.parsing.backbones.stack import layer_weights

Cache = tuple[Tensor, Tensor]  # keys and values, each (..., heads, positions, depth)
Dropout = Callable[[Tensor], Tensor]


def no_dropout(x: Tensor) -> Tensor:
    return x


class Packing:
    """Moves between a padded batch (B, S, width) and its N real positions (N, width).

    Under XLA no shape may depend on values, so there the padding stays in. Keeping it is also
    faster where the rows are about equally long.
    """

    def __init__(self, real: Tensor, keeps_padding: bool = False) -> None:
        self.real, self.keeps_padding = real, keeps_padding or has_static_shapes()
        self.padding = tf.where(real, 0.0, -1e9)[:, None, None, :]
        self._places = None if self.keeps_padding else tf.where(real)
        self._shape = tf.shape(real, tf.int64)

    def pack(self, x: Tensor) -> Tensor:
        if self._places is None:
            return tf.reshape(x, [-1, *x.shape[2:]])
        return tf.gather_nd(x, self._places)

    def unpack(self, x: Tensor) -> Tensor:
        shape = tf.concat([self._shape, x.shape[1:]], 0)
        if self._places is None:
            padded = tf.reshape(x, shape)
        else:
            padded = tf.scatter_nd(self._places, x, shape)
        return tf.ensure_shape(padded, [None, None, *x.shape[1:]])


class Block:
    """One encoder or decoder layer. Its projections run in `dtype`, and all else in float32."""

    def __init__(self, layer: Any, dropout: Dropout = no_dropout, dtype: str = "float32") -> None:
        self._weights = {name: weight.value for name, weight in layer_weights(layer).items()}
        self._epsilon = layer.layer_norm_epsilon
        self._dropout = dropout
        self._dtype = dtype
        _, self._heads, self._depth = self._weights["self_attention/key/kernel"].shape

    def encode(self, x: Tensor, source: Packing) -> Tensor:
        cache = self._cache(x, source, "self_attention")
        return self._feed_forward(
            self._attention(x, source, cache, source.padding, "self_attention")
        )

    def read(self, encoder_states: Tensor, source: Packing) -> Cache:
        """Returns what a decoder layer attends to in the packed encoder states."""
        return self._cache(encoder_states, source, "cross_attention")

    def decode(self, x: Tensor, target: Packing, read: Cache, source: Packing) -> Tensor:
        """Decodes all steps at once."""
        cache = self._cache(x, target, "self_attention")
        step = tf.range(tf.shape(target.padding)[-1])
        future = tf.where(step > step[:, None], -1e9, 0.0)
        x = self._attention(x, target, cache, future, "self_attention")
        return self._feed_forward(
            self._attention(x, target, read, source.padding, "cross_attention")
        )

    def empty_cache(self, rows: Tensor, beams: int) -> Cache:
        empty = tf.zeros([rows, beams, self._heads, 0, self._depth])
        return empty, empty

    def step(
        self, x: Tensor, beams: Packing, cache: Cache, read: Cache, source: Packing
    ) -> tuple[Tensor, Cache]:
        """Decodes one step of each beam. The beams of an utterance share `read`."""
        query, key, value = (
            beams.unpack(self._heads_of(x, f"self_attention/{name}"))[:, :, :, None, :]
            for name in ("query", "key", "value")
        )
        cache = tf.concat([cache[0], key], axis=3), tf.concat([cache[1], value], axis=3)
        attended = beams.pack(self._attend(query, cache, 0.0))
        x = self._add(x, attended, "self_attention")
        x = self._attention(x, beams, read, source.padding, "cross_attention")
        return self._feed_forward(x), cache

    def _project(self, x: Tensor, name: str) -> Tensor:
        bias = tf.reshape(self._weights[f"{name}/bias"], [-1])
        kernel = tf.reshape(self._weights[f"{name}/kernel"], [-1, bias.shape[0]])
        x = tf.reshape(x, [-1, kernel.shape[0]])
        product = tf.matmul(tf.cast(x, self._dtype), tf.cast(kernel, self._dtype))
        return tf.nn.bias_add(tf.cast(product, tf.float32), bias)

    def _heads_of(self, x: Tensor, name: str) -> Tensor:
        return tf.reshape(self._project(x, name), [-1, self._heads, self._depth])

    def _by_head(self, x: Tensor, packing: Packing, name: str) -> Tensor:
        return tf.transpose(packing.unpack(self._heads_of(x, name)), [0, 2, 1, 3])

    def _cache(self, x: Tensor, packing: Packing, name: str) -> Cache:
        return self._by_head(x, packing, f"{name}/key"), self._by_head(x, packing, f"{name}/value")

    def _attend(self, query: Tensor, cache: Cache, hidden: Tensor) -> Tensor:
        scores = tf.matmul(query, cache[0], transpose_b=True) * self._depth**-0.5
        return tf.matmul(self._dropout(tf.nn.softmax(scores + hidden)), cache[1])

    def _attention(
        self, x: Tensor, packing: Packing, cache: Cache, hidden: Tensor, name: str
    ) -> Tensor:
        attended = self._attend(self._by_head(x, packing, f"{name}/query"), cache, hidden)
        attended = packing.pack(tf.transpose(attended, [0, 2, 1, 3]))
        return self._add(x, attended, name)

    def _feed_forward(self, x: Tensor) -> Tensor:
        hidden = tf.nn.gelu(self._project(x, "feedforward/hidden"))
        return self._add(x, hidden, "feedforward")

    def _add(self, x: Tensor, branch: Tensor, name: str) -> Tensor:
        """Adds the projected branch to `x`, and normalises the sum."""
        x += self._dropout(self._project(branch, f"{name}/output"))
        x -= tf.reduce_mean(x, -1, keepdims=True)
        x *= tf.math.rsqrt(tf.reduce_mean(tf.square(x), -1, keepdims=True) + self._epsilon)
        gamma, beta = (self._weights[f"{name}/norm/{part}"] for part in ("gamma", "beta"))
        return tf.nn.bias_add(x * gamma, beta)
