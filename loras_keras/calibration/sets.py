"""`conformal`: a model that returns, for each row, a set of classes that holds the right one."""

import json
import math
import warnings
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from scipy.stats import binom

from loras_keras.calibration.calibrated import Calibrated
from loras_keras.calibration.layers import PredictionSets
from loras_keras.calibration.temperature import log_sums
from loras_keras.classifier.predictions import Output
from loras_keras.classifier.saved import read_source
from loras_keras.errors import printable
from loras_keras.losses.compiled import Reading
from loras_keras.ops.arguments import check_open_fraction
from loras_keras.utils.tables import aligned_table

_ROUNDING = 1e-6  # a row that ties with the limit must be in, whatever float32 makes of it
_MOST_SHOWN = 20
_LEVEL = 0.01  # the chance of a warning about classes that are all covered as wanted


def conformal(
    model: Any,
    data: Any,
    coverage: float = 0.9,
    by_class: bool = False,
    *,
    names: Sequence[Any] | None = None,
    from_logits: bool | None = None,
    ignore_class: int | None = None,
    axis: int | None = None,
    multi_label: bool | None = None,
    batch_size: int = 32,
) -> keras.Model:
    """Makes a model of split conformal prediction sets (Sadinle, Lei and Wasserman, 2019).

    A class is in a row's set if its probability reaches a limit. Of the n labels' probabilities in
    `data`, the limit is the ⌈(n + 1) · coverage⌉-th highest. New rows that are drawn as `data` was
    then have their label in their set with a chance of at least `coverage`, however well the model
    is calibrated. A set is empty where no class is likely enough. That chance is over all rows, and
    a rare class may get far less; the result shows what each class got, and `by_class` mends it.

    Args:
        model: A trained classifier or its predictions, as in `calibrate`.
        data: Rows that neither trained nor calibrated the model, as in `calibrate`. Their labels
            are hard, and any sample weights are 0 or 1.
        coverage: The wanted chance that a set holds the label.
        by_class: Whether each class gets its own limit, and so that chance for its own rows. A
            multi-label model needs this.
        names, from_logits, ignore_class, axis, multi_label, batch_size: As in `calibrate`.

    Returns:
        An uncompiled model that returns an int32 1 for each class in the set, and 0 for the others.
        One sigmoid output gives the two classes 0 and 1. Printing the model shows each class's
        coverage of `data`, which is also in its `class_coverage`.

    Example:

    >>> model = keras.Sequential([keras.Input((3,)), keras.layers.Identity()])
    >>> rows = np.array([[0.6, 0.3, 0.1]] * 20), np.array([0] * 13 + [1] * 6 + [2])
    >>> lk.calibration.conformal(model, rows, 0.9).predict(rows[0][:1], verbose=0)
    array([[1, 1, 0]], dtype=int32)
    """
    coverage = check_open_fraction("coverage", coverage)
    reading = Reading(from_logits, ignore_class, axis, multi_label, names)
    model, _, outputs = read_source(model, data, "data", batch_size, reading)

    def head(output: Output, suffix: str) -> list[keras.Layer]:
        found = limits(output, coverage, by_class)
        layer = PredictionSets(
            len(found),
            both=output.sigmoids == 1,
            from_logits=output.from_logits,
            axis=-1 if output.axis is None else output.axis,
            sigmoid=output.sigmoids > 0,
            name=f"prediction_sets{suffix}",
        )
        layer.set_weights([found])
        tables.append(_coverage_table(output, found))
        _warn_of_uncovered(tables[-1], coverage)
        return [layer]

    tables: list[dict[str, list[Any]]] = []
    return Conformal.around(model, outputs, head, name="conformal", tables=tables)


@keras.saving.register_keras_serializable(package="loras_keras")
class Conformal(Calibrated):
    """What `conformal` returns. `tables` counts, for each output, each class's covered rows."""

    def __init__(self, *args: Any, tables: Sequence[dict[str, list[Any]]], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._tables = json.dumps(tables)  # as text, which Keras does not track

    @property
    def class_coverage(self) -> Any:
        """The share of each class's rows in `data` whose set holds it, or NaN if there were none.

        For several outputs, it is a list with an array for each one that had labels.
        """
        shares = [_shares(table) for table in json.loads(self._tables)]
        return shares[0] if len(shares) == 1 else shares

    def kept_readings(self) -> list[Reading]:
        raise ValueError("Expected a classifier. Received: a model of sets; pass its `.model`")

    def __str__(self) -> str:
        lines = ["Conformal sets, and how they cover the rows that they were fitted on."]
        for table in json.loads(self._tables):
            shares = _shares(table)
            cells = [
                [printable(table["names"][k][:40]), table["rows"][k], f"{shares[k]:.1%}"]
                for k in np.argsort(shares, kind="stable")[:_MOST_SHOWN]
                if table["rows"][k]
            ]
            lines += ["", aligned_table(["class", "rows", "coverage"], cells)]
            if more := np.count_nonzero(table["rows"]) - len(cells):
                lines.append(f"... and {more:,} classes with more, in `class_coverage`.")
        return "\n".join([*lines, "", "Only `by_class=True` promises each class its coverage."])

    __repr__ = __str__

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "tables": json.loads(self._tables)}


def limits(output: Output, coverage: float, by_class: bool) -> np.ndarray:
    """Returns the lowest log-probability that puts each class into a set."""
    rows = output.rows
    if rows.labels.ndim > 1 or rows.weights is not None:
        raise ValueError(
            "Expected hard labels, and sample weights of 0 or 1, on which the guarantee rests. "
            f"Received: {'soft labels' if rows.labels.ndim > 1 else 'other weights'}"
        )
    if rows.columns is not None and not by_class:
        raise ValueError("A multi-label model's sets hold by class; pass `by_class=True`.")
    scores, classes, size = _label_scores(output)
    groups = [scores[classes == k] for k in range(size)] if by_class else [scores]
    found = np.array([limit(group, coverage) for group in groups])
    needed = math.ceil(coverage / (1 - coverage) - 1e-9)
    if short := [k for k, group in enumerate(groups) if len(group) < needed]:
        problem = "rows in `data`. It has fewer, and so every set holds all classes"
        if by_class:
            problem = (
                f"rows of each class in `data`. {len(short)} classes, such as {short[0]}, have "
                "fewer, and so every set holds them"
            )
        warnings.warn(f"A coverage of {coverage:g} needs {needed} {problem}.", stacklevel=2)
    return np.broadcast_to(found - _ROUNDING * (1 + abs(found)), size)


def _label_scores(output: Output) -> tuple[np.ndarray, np.ndarray, int]:
    """Returns each label's log-probability and its class, and the number of classes."""
    logits, labels, columns = output.rows.logits, output.rows.labels, output.rows.columns
    scores = logits[np.arange(len(labels)), labels] - logits.max(1) - log_sums(logits, 1)
    if columns is None:
        return scores, labels, logits.shape[1]
    return scores[labels == 1], columns[labels == 1], output.sigmoids


def _coverage_table(output: Output, found: np.ndarray) -> dict[str, list[Any]]:
    scores, classes, size = _label_scores(output)
    return {
        "names": output.names or list(map(str, range(size))),
        "rows": np.bincount(classes, minlength=size).tolist(),
        "covered": np.bincount(classes[scores >= found[classes]], minlength=size).tolist(),
    }


def _shares(table: dict[str, list[Any]]) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.divide(table["covered"], table["rows"])


def _warn_of_uncovered(table: dict[str, list[Any]], coverage: float) -> None:
    """Speaks of a class that surely misses more than twice the rows that it should."""
    chances = binom.cdf(table["covered"], table["rows"], max(2 * coverage - 1, coverage / 2))
    if chances[worst := chances.argmin()] < _LEVEL / len(chances):
        warnings.warn(
            f"The sets hold the label of {coverage:.0%} of all rows, but of only "
            f"{table['covered'][worst]:,} of the {table['rows'][worst]:,} rows of class "
            f"{printable(table['names'][worst])}. Pass `by_class=True` to cover each class.",
            stacklevel=5,
        )


def limit(scores: np.ndarray, coverage: float) -> float:
    rank = math.ceil((len(scores) + 1) * coverage - 1e-9)
    return float(np.sort(scores)[-rank]) if rank <= len(scores) else -math.inf
