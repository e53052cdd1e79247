"""What `RobustSmoothing` has seen of the labels, and the noise that follows from it."""

from typing import Any

import keras
from keras import ops

from loras_keras import backend
from loras_keras.backend import Tensor
from loras_keras.losses.state import LossState
from loras_keras.ops.robust import NoiseTable, Verdicts

# A sum forgets this much divided by the step's number, so it covers a fixed share of the run.
_RATE, _MARGIN_RATE, _SLOWEST = 8, 32, 1e-4
_CLEAN, _NOISY = 0.01, 0.1  # shares of wrong labels, at which no label is doubted, and each fully
_FLATTENING = 0.1  # while the share is `_CLEAN`; at twice that share there is none
_RARE = 0.25  # of the mean frequency, up to which a class is left out of that
_LEARNED = 0.6  # the recall, beyond chance, from which a class's label is doubted fully
_UNLEARNED_ROWS = 5  # are added to each label, so that a few rows cannot make it look learned
_EVEN = 0.1  # of the noise, which follows the labels' frequencies alone
_MOST_SLOTS, _FEWEST_SLOTS, _CELLS = 128, 8, 2**19


@keras.saving.register_keras_serializable(package="loras_keras")
class LabelNoise(LossState):
    """Holds α and running sums over the batches. Each replica has sums of its own.

    Attributes:
        by_class: For each class, the rows with that label, those of them that were predicted so,
            the rows that were predicted as it, and the sure weight of those with another label.
        pairs: That weight by label and slot. Where classes share a slot, the latest holds it.
        classes: The class that holds each slot.
        margins: For each class, the latest rows that were predicted as it, and their margins' sum.
        totals: The steps; the rows with more than the mean margin of their predicted class; and
            those of them whose label is another.
    """

    def __init__(self, num_classes: int, shape: None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.num_classes = size = num_classes
        self.slots = min(size, _MOST_SLOTS, max(_FEWEST_SLOTS, _CELLS // size))
        self.by_class = self._zeros("by_class", 4, size)
        self.pairs = self._zeros("pairs", size, self.slots)
        self.classes = self._zeros("classes", size, self.slots)
        self.totals = self._zeros("totals", 3)
        self.margins = self._zeros("margins", 2, size)
        self.classes.assign(self.classes + ops.arange(self.slots, dtype=self.dtype))

    @property
    def layout(self) -> str:
        return f"the noise of {self.num_classes} classes"

    @property
    def sums(self) -> list[keras.Variable]:
        return [self.by_class, self.pairs, self.classes, self.totals, self.margins]

    def wrong_share(self) -> Tensor:
        """Among the rows that a model is surest of, a label that differs is nearly always wrong."""
        totals = ops.convert_to_tensor(self.totals)
        return totals[2] / (totals[1] + 1e-9)

    def table(self, strength: float = 1) -> NoiseTable:
        by_class, pairs, classes = map(ops.convert_to_tensor, self.sums[:3])
        labelled, right, predicted, mistaken = ops.unstack(by_class, 4)
        rows = ops.sum(labelled) + 1e-9
        frequency = 0.99 * (labelled + 1e-9 / self.num_classes) / rows + 0.01 / self.num_classes
        prior = 0.9 * predicted / rows + 0.1 * frequency
        # A class that is rare or is learned late would otherwise lose its rows for good.
        learned = (right / (labelled + _UNLEARNED_ROWS) - prior) / (1.02 - prior) / _LEARNED
        share = self.wrong_share()
        flattening = ops.clip(2 - share / _CLEAN, 0, 1) * (_FLATTENING * min(strength, 1))
        suspicion = (share - _CLEAN) / (_NOISY - _CLEAN)
        doubt = ops.clip(learned, 0, 1) ** 2 * (strength * ops.clip(suspicion, 0, 1))
        of_one = (1 - _EVEN) / (mistaken + 1)
        spread = (_EVEN + of_one) / (1 - frequency)
        if self.slots < self.num_classes:
            of_one = ops.take(of_one, ops.cast(classes, "int32"))
        pairs = ops.minimum(pairs * of_one, 1)
        # A rare class would learn more from the flattening than from its own rows.
        flattening = flattening * ops.clip(frequency * (self.num_classes / _RARE) - 1, 0, 1)
        log_prior = ops.log(prior / frequency)
        return NoiseTable(doubt, frequency, spread, log_prior, flattening, pairs, classes)

    def observe(self, verdicts: Verdicts, counted: Tensor) -> None:
        """Adds the rows that are `counted` to the sums."""
        counted &= ops.isfinite(verdicts.margins) & (verdicts.labels >= 0)
        labels, predicted, margins = (ops.where(counted, x, ops.zeros_like(x)) for x in verdicts)
        by_class, pairs, classes, totals, usual = map(ops.convert_to_tensor, self.sums)
        # A replica's rows stand for the whole batch.
        size, rows = (
            self.num_classes,
            ops.cast(counted, self.dtype) * backend.copies_of(self.totals),
        )
        wrong = rows * ops.cast(ops.not_equal(labels, predicted), self.dtype)
        weights = wrong * ops.sigmoid(margins) ** 4  # a weak model's own confusions are unsure
        forgotten = ops.maximum(1 / (totals[0] + 1), _SLOWEST / _RATE)
        kept, margins_kept = (ops.relu(1 - rate * forgotten) for rate in (_RATE, _MARGIN_RATE))

        ids = (
            ops.stack([labels, labels, *[predicted] * 4])
            + ops.arange(6, dtype="int32")[:, None] * size
        )
        parts = ops.concatenate([rows, rows - wrong, rows, weights, rows, rows * margins])
        found = ops.reshape(ops.segment_sum(parts, ops.reshape(ids, [-1]), 6 * size), [6, size])
        self.by_class.assign(kept * by_class + found[:4])
        # By class, or one that is easy and clean would hide the wrong labels of all others.
        counts, sums = ops.unstack(usual, 2)
        means = (sums + ops.sum(sums) / (ops.sum(counts) + 1e-9)) / (counts + 1)
        sure = ops.cast(margins >= ops.take(means, predicted), self.dtype)
        self.margins.assign(margins_kept * usual + found[4:])
        sure_rows = kept * totals[1:] + ops.sum(ops.stack([rows, wrong]) * sure, 1)
        self.totals.assign(ops.concatenate([totals[:1] + 1, sure_rows]))
        cells, shape = labels * self.slots + ops.mod(predicted, self.slots), [size, self.slots]
        found = ops.segment_sum(weights, cells, size * self.slots)
        self.pairs.assign(kept * pairs + ops.reshape(found, shape))
        if self.slots < size:
            claims = ops.sign(wrong) * ops.cast(predicted + 1, self.dtype)
            latest = ops.reshape(ops.segment_max(claims, cells, size * self.slots), shape)
            self.classes.assign(ops.where(latest > 0, latest - 1, classes))

    def _zeros(self, name: str, *shape: int) -> keras.Variable:
        return keras.Variable(
            keras.initializers.Zeros(),
            shape,
            self.dtype,
            trainable=False,
            autocast=False,
            aggregation="only_first_replica",
            synchronization="on_read",
            name=name,
        )

    def save_own_variables(self, store: Any) -> None:
        for variable in self.sums:
            store[variable.name] = variable

    def load_own_variables(self, store: Any) -> None:
        """A file from before the loss learned its noise has none."""
        if "pairs" in store.keys():  # noqa: SIM118 (not a dict)
            for variable in self.sums:
                variable.assign(store[variable.name][...])

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "num_classes": self.num_classes}
