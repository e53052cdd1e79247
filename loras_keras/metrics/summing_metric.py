"""What the metrics share: reading the inputs, and sums that stay exact in float32."""

from typing import Any

import keras
from keras import ops

from loras_keras import backend
from loras_keras.backend import Tensor, private_api
from loras_keras.losses.compiled import Reading, compiled_readings, reading_of
from loras_keras.ops.arguments import check_integer
from loras_keras.ops.labels import logits_and_labels, nan_where

_CARRY = 4096.0
_STEPS = "compute_metrics", "train_step", "test_step"


class SummingMetric(keras.metrics.Metric):
    """A subclass gives `_batch_sums` and `result`, which reads `_means`.

    A float32 stops counting at 2²⁴, and JAX has no float64 by default. So each total is held as a
    multiple of 4,096 and a small rest, which counts exactly up to 2³⁶.
    """

    _is_higher_better = False

    def __init__(
        self,
        size: int,
        from_logits: bool,
        ignore_class: int | None,
        axis: int,
        name: str,
        dtype: Any,
        multi_label: bool,
    ) -> None:
        super().__init__(name=name, dtype=dtype)
        private_api.mark_direction(self, self._is_higher_better)
        self.from_logits, self.multi_label = bool(from_logits), bool(multi_label)
        self.ignore_class = (
            None if ignore_class is None else check_integer("ignore_class", ignore_class)
        )
        self.axis = check_integer("axis", axis)
        self._maths_dtype = "float64" if self.dtype == "float64" else "float32"
        self._carried, self._rest = (
            self.add_variable((size + 1,), "zeros", self._maths_dtype, name=part)
            for part in ("carried", "rest")
        )

    @backend.without_autograph
    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        of_loss = _reading_of_loss(y_pred)
        if of_loss is None and self.ignore_class is None:
            raise ValueError(
                "The model's losses differ in `ignore_class` or `axis`, and the metric cannot tell "
                "which output it is given. Pass them to it; `ignore_class=-1` counts every row."
            )
        own = Reading(None, self.ignore_class, None if self.axis == -1 else self.axis)
        reading = own.filled_from(of_loss or Reading())
        logits, labels = logits_and_labels(
            y_true,
            y_pred,
            num_classes=None,
            from_logits=self.from_logits,
            ignore_class=reading.ignore_class,
            axis=-1 if reading.axis is None else reading.axis,
            dtype=self._maths_dtype,
            for_metric=True,
            multi_label=self.multi_label,
        )
        weights = ops.ones_like(labels.bad, self._maths_dtype)
        if sample_weight is not None:
            weights = weights * _aligned(sample_weight, len(weights.shape), self._maths_dtype)
        if labels.counted is not None:
            weights = ops.where(labels.counted, weights, 0)
        weights = nan_where(labels.bad, weights)
        sums = self._batch_sums(labels.values, ops.stop_gradient(logits), weights)
        sums = ops.concatenate([sums, ops.sum(weights)[None]])
        # Carrying the batch's own multiples first keeps the rest small enough for its fractions.
        whole = ops.trunc(ops.where(ops.isfinite(sums), sums, 0) / _CARRY) * _CARRY
        rest = self._rest + (sums - whole)
        carry = ops.trunc(ops.where(ops.isfinite(rest), rest, 0) / _CARRY) * _CARRY
        self._carried.assign_add(whole + carry)
        self._rest.assign(rest - carry)

    def _batch_sums(self, labels: Tensor, logits: Tensor, weights: Tensor) -> Tensor:
        """Returns a vector of `size` sums. A row of weight 0 may hold anything."""
        raise NotImplementedError

    def _means(self) -> Tensor:
        """Returns the sums so far, divided by the total weight."""
        totals = self._carried + self._rest
        return totals[:-1] / ops.where(ops.equal(totals[-1], 0), 1, totals[-1])

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "from_logits": self.from_logits,
            "ignore_class": self.ignore_class,
            "axis": self.axis,
            "multi_label": self.multi_label,
        }


def _reading_of_loss(y_pred: Tensor) -> Reading | None:
    """Says how this output's loss reads it, or nothing if no model is computing its metrics.

    Returns `None` if the losses differ, and it is not clear which is this output's.
    """
    step = private_api.nearest_caller(keras.Model)
    if step is None or not step.f_code.co_name.endswith(_STEPS):  # such as `fit`, in a callback
        return Reading()
    model, outputs = step.f_locals["self"], step.f_locals.get("y_pred")
    readings = list(map(reading_of, keras.tree.flatten(getattr(model, "loss", None))))
    places = [i for i, output in enumerate(keras.tree.flatten(outputs)) if output is y_pred]
    if places and len(readings) > 1:
        readings = [compiled_readings(model, outputs)[place] for place in places]
    distinct = {Reading(None, r.ignore_class, -1 if r.axis is None else r.axis) for r in readings}
    return distinct.pop() if len(distinct) == 1 else None


def weighted(values: Tensor, weights: Tensor) -> Tensor:
    return ops.where(ops.equal(weights, 0), 0, values * weights)


def _aligned(sample_weight: Any, rank: int, dtype: str) -> Tensor:
    """Lets one weight stand for a whole sequence or image."""
    weights = ops.cast(ops.convert_to_tensor(sample_weight), dtype)
    if len(weights.shape) > rank:
        weights = ops.squeeze(weights, -1)
    while len(weights.shape) < rank:
        weights = weights[..., None]
    return weights
