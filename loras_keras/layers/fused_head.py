"""The output projection and the loss in one layer, so that the logits never exist whole."""

from typing import Any

import keras
from keras import ops

from loras_keras.backend import Tensor, private_api
from loras_keras.losses.smoothing_loss import LossInputs, SmoothingLoss
from loras_keras.losses.state import LossState
from loras_keras.ops.arguments import check_integer, invalid
from loras_keras.ops.fused import fused_losses
from loras_keras.ops.labels import check_labels


@keras.saving.register_keras_serializable(package="loras_keras.layers")
class FusedHead(keras.layers.Layer):
    """A `Dense` layer to the classes followed by a loss, in a fraction of their memory.

    `head(states, labels)` returns each token's loss, argmax and confidence, for the logits
    `states · kernel + bias`. It computes those for a block of tokens at a time, and again in
    the backward pass, which adds a third to the matrix products. Only the loss has a gradient.
    Without labels, `head(states)` returns all the logits, for sampling or for a model to serve.

    The layer owns what the loss learns, on every backend. A token that is masked, or whose label is
    the loss's `ignore_class`, has the loss 0 and is masked in the results.

    Args:
        num_classes: The number of classes, K.
        loss: Any loss from `lk.losses` but the structural one, whose targets are as large as the
            logits. Its `from_logits`, `axis` and `reduction` are not used.
        adds_loss: Whether to add the mean loss of the tokens that count to the layer's `losses`.
            A model then trains with `compile(optimizer)` alone.
        use_bias, kernel_initializer, bias_initializer: As in `Dense`.
        **kwargs: The arguments of every Keras layer, such as `name` and `dtype`.

    Example:

    >>> head = lk.layers.FusedHead(1000, lk.losses.LoRAS(1000), adds_loss=True)
    >>> states, labels = keras.Input((7, 16)), keras.Input((7,), dtype="int32")
    >>> model = keras.Model([states, labels], head(states, labels))
    >>> model.compile("adam")
    >>> x = [np.random.rand(4, 7, 16), np.random.randint(1000, size=(4, 7))]
    >>> _ = model.fit(x, verbose=0)
    >>> losses, predicted, confidences = model.predict(x, verbose=0)
    >>> predicted.shape
    (4, 7)
    """

    def __init__(
        self,
        num_classes: int,
        loss: SmoothingLoss,
        *,
        adds_loss: bool = False,
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.autocast = False  # labels given as floats must keep their precision
        self.supports_masking = True
        self.num_classes = check_integer("num_classes", num_classes, minimum=2)
        if not isinstance(loss, SmoothingLoss) or loss._num_clusters or loss.multi_label:
            raise invalid("loss", "a loss from `lk.losses` that takes integer labels", loss)
        loss._build(self.num_classes)
        if loss.num_classes not in (None, self.num_classes):
            raise ValueError(
                f"Expected a loss for {num_classes} classes (`num_classes`). "
                f"Received: a loss for {loss.num_classes} classes"
            )
        self.loss = loss
        self.loss_state = loss._state_to_own()
        self.loss_state.attach_to(self)
        self.adds_loss = bool(adds_loss)
        self.use_bias = bool(use_bias)
        self.kernel_initializer = keras.initializers.get(kernel_initializer)
        self.bias_initializer = keras.initializers.get(bias_initializer)

    def trains(self, state: LossState) -> bool:
        """Tells the loss that L is a weight of this layer."""
        return True

    def build(self, states_shape: tuple[int | None, ...]) -> None:
        shape = states_shape[-1], self.num_classes
        self.kernel = self.add_weight(shape, self.kernel_initializer, name="kernel")
        self.bias = None
        if self.use_bias:
            self.bias = self.add_weight(shape[1:], self.bias_initializer, name="bias")

    def call(
        self,
        states: Tensor,
        labels: Tensor | None = None,
        states_mask: Tensor | None = None,
        training: bool = False,
    ) -> Tensor | tuple[Tensor, Tensor, Tensor]:
        if labels is None:
            states, kernel, bias = self._cast(states)
            return ops.matmul(states, kernel) + bias
        loss, shape = self.loss, ops.shape(states)[:-1]
        self._check_shapes(states, labels)
        labels = ops.reshape(ops.cast(labels, loss._maths_dtype), shape)
        checked = check_labels(labels, False, self.num_classes, loss.ignore_class, states_mask)
        counted = ops.ones(shape, "bool") if checked.counted is None else checked.counted
        if training and self.loss_state.shape:
            self.loss_state.counter.assign_add(1)

        rows, kernel, bias = self._cast(ops.reshape(states, (-1, states.shape[-1])))
        ids, kept = ops.reshape(checked.values, (-1,)), ops.reshape(counted, (-1,))

        def row_losses(*fields: Tensor) -> Tensor:
            return loss.row_losses(LossInputs(*fields))

        flat = fused_losses(row_losses, ids, kept, rows, kernel, bias, loss._read_variables(None))
        predicted, margins = ops.cast(flat[1], "int32"), ops.stop_gradient(flat[2])
        losses = loss._observing(flat[0], (ids, predicted, margins), kept, training)
        flat = losses, predicted, ops.sigmoid(margins)
        losses, predicted, confidences = (ops.reshape(tensor, shape) for tensor in flat)
        losses = loss._weighed_and_masked(losses, checked, self.num_classes)
        results = losses, predicted, confidences
        if checked.counted is not None:
            for result in results:
                private_api.set_keras_mask(result, counted)
        if self.adds_loss:
            count = ops.sum(ops.cast(counted, losses.dtype))
            self.add_loss(ops.sum(losses) / ops.maximum(count, 1))
        return results

    def compute_output_spec(self, states: Any, labels: Any = None, **_: Any) -> Any:
        if labels is None:
            return keras.KerasTensor((*states.shape[:-1], self.num_classes), self.compute_dtype)
        self._check_shapes(states, labels)
        floats = self.loss._maths_dtype
        return tuple(keras.KerasTensor(states.shape[:-1], t) for t in (floats, "int32", floats))

    def _cast(self, states: Tensor) -> list[Tensor]:
        bias = ops.zeros(self.num_classes) if self.bias is None else self.bias
        weights = map(ops.convert_to_tensor, (self.kernel, bias))
        return [ops.cast(tensor, self.compute_dtype) for tensor in (states, *weights)]

    @staticmethod
    def _check_shapes(states: Tensor, labels: Tensor) -> None:
        shape, expected = tuple(labels.shape), (*states.shape[:-1], 1)
        if len(shape) not in (len(expected), len(expected) - 1) or any(
            None not in pair and pair[0] != pair[1] for pair in zip(shape, expected, strict=False)
        ):
            raise ValueError(
                "Expected one integer label for each state. Received: "
                f"states.shape={tuple(states.shape)}, labels.shape={shape}"
            )

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "num_classes": self.num_classes,
            "loss": keras.saving.serialize_keras_object(self.loss),
            "adds_loss": self.adds_loss,
            "use_bias": self.use_bias,
            "kernel_initializer": keras.initializers.serialize(self.kernel_initializer),
            "bias_initializer": keras.initializers.serialize(self.bias_initializer),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "FusedHead":
        return cls(**{**config, "loss": keras.saving.deserialize_keras_object(config["loss"])})
