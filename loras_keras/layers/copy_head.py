"""The output layer of a pointer-generator decoder."""

import math
from typing import Any

import keras
from keras import ops

from loras_keras.backend import Tensor, private_api
from loras_keras.ops.arguments import check_integer

Shape = tuple[int | None, ...]


@keras.saving.register_keras_serializable(package="loras_keras")
class CopyHead(keras.layers.Layer):
    """Scores generating each symbol and copying each source position, for one softmax.

    For a decoder state `s` and encoder states `h` of width `d`, the logits are
    `E s + b` for the symbols, then `h · (W s) / sqrt(d)` for the positions
    (after Rongali et al., 2020).

    Args:
        num_symbols: How many symbols the decoder can generate.
        **kwargs: The arguments of every Keras layer, such as `name` and `dtype`.

    Call arguments:
        decoder_states: Shape `(batch, steps, width)`.
        encoder_states: Shape `(batch, positions, d)`.
        mask: Shape `(batch, positions)`, true where a position can be copied. The others get
            the logit −inf. It defaults to the Keras mask of `encoder_states`.

    Returns:
        Logits of shape `(batch, steps, num_symbols + positions)`, in float32 under mixed
        precision too.

    Example:

    >>> head = lk.layers.CopyHead(num_symbols=5)
    >>> logits = head(np.ones((2, 3, 8)), np.ones((2, 4, 8)), np.ones((2, 4), bool))
    >>> tuple(logits.shape)
    (2, 3, 9)
    """

    def __init__(self, num_symbols: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.num_symbols = check_integer("num_symbols", num_symbols, minimum=1)
        self.supports_masking = True

    def build(self, decoder_states_shape: Shape, encoder_states_shape: Shape) -> None:
        width = decoder_states_shape[-1]
        self.symbol_embeddings = self.add_weight(
            shape=(self.num_symbols, width),
            initializer=keras.initializers.TruncatedNormal(stddev=0.02),
            name="symbol_embeddings",
        )
        self.symbol_bias = self.add_weight(
            shape=(self.num_symbols,), initializer="zeros", name="symbol_bias"
        )
        self.query_kernel = self.add_weight(
            shape=(width, encoder_states_shape[-1]),
            initializer="glorot_uniform",
            name="query_kernel",
        )

    def call(
        self,
        decoder_states: Tensor,
        encoder_states: Tensor,
        mask: Tensor | None = None,
        encoder_states_mask: Tensor | None = None,
    ) -> Tensor:
        symbols = ops.matmul(decoder_states, ops.transpose(self.symbol_embeddings))
        queries = ops.matmul(decoder_states, self.query_kernel)
        queries = queries / math.sqrt(self.query_kernel.shape[1])
        positions = ops.matmul(queries, ops.swapaxes(encoder_states, 1, 2))
        positions = ops.cast(positions, self.variable_dtype)
        mask = encoder_states_mask if mask is None else mask
        if mask is not None:
            positions = ops.where(ops.cast(mask, "bool")[:, None, :], positions, -math.inf)
        symbols = ops.cast(symbols + self.symbol_bias, self.variable_dtype)
        return ops.concatenate([symbols, positions], axis=-1)

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor | None) -> Tensor | None:
        return private_api.get_keras_mask(inputs)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "num_symbols": self.num_symbols}
