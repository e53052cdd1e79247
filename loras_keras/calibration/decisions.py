"""`decision_threshold`: from which probability a model of two classes should say yes."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import binom, binomtest, rankdata

from loras_keras.calibration.threshold import lowest_safe, rows_to_tell, what_rows_show
from loras_keras.classifier.labels import are_strings, as_array, as_labels, check_probabilities
from loras_keras.classifier.saved import check_not_reversed, shared_index
from loras_keras.ops.arguments import check_number, check_open_fraction, invalid

_RESAMPLES = 400

Interval = tuple[float, float]


class Decision(float):
    """A threshold, which is a float that also says what it does to the rows that chose it.

    Attributes:
        threshold: The plain float. Say yes where the score is at least this.
        precision, recall: On those rows.
        cost: Their mean cost, if there were `costs`.
        precision_interval, recall_interval, cost_interval: For new rows, at the `level`.
    """

    threshold: float
    precision: float
    recall: float
    level: float
    precision_interval: Interval
    recall_interval: Interval
    cost: float | None = None
    cost_interval: Interval | None = None

    @classmethod
    def on(cls, threshold: float, scores: np.ndarray, is_yes: np.ndarray, level: float) -> Self:
        decision, said = cls(threshold), scores >= threshold
        decision.threshold, decision.level = float(threshold), level
        hits = int((said & is_yes).sum())
        decision.precision, decision.precision_interval = _share(hits, int(said.sum()), level)
        decision.recall, decision.recall_interval = _share(hits, int(is_yes.sum()), level)
        return decision

    def __format__(self, style: str) -> str:
        return format(self.threshold, style)

    def __str__(self) -> str:
        lines = [f"threshold  {self.threshold!r}"]
        for name, style in ("precision", ".1%"), ("recall", ".1%"), ("cost", ".4g"):
            if (value := getattr(self, name)) is not None:
                low, high = (format(x, style) for x in getattr(self, f"{name}_interval"))
                lines.append(
                    f"{name:<10} {value:{style}} ({self.level:.0%} interval {low} to {high})"
                )
        return "\n".join(lines)


def decision_threshold(
    probabilities: ArrayLike,
    y: ArrayLike,
    *,
    recall: float | None = None,
    precision: float | None = None,
    costs: Sequence[float] | None = None,
    level: float = 0.9,
) -> Decision:
    """Chooses the probability from which to say yes, by a recall, a precision or two costs.

    A recall or a precision holds on new rows with the certainty `level`, so on these rows it is
    somewhat higher. The probabilities need not be calibrated.

    Args:
        probabilities: Of class 1, for rows that the model did not train on: a vector, one column,
            or the columns of both classes. A vector may also hold logits or other scores.
        y: Each row's label, as 0 and 1 or as booleans.
        recall: The share of the ones that must be found. The threshold is the highest that does.
        precision: The share of the rows found that must be ones, as in `precision_threshold`.
        costs: What a false positive and a false negative cost. The threshold is the median of the
            cheapest ones on 400 resamples of the rows.
        level: How sure to be of a recall or a precision, and the level of the intervals.

    Returns:
        The threshold, as a float: say yes where `probabilities >= threshold`. It also has the
        `precision` and `recall` on these rows, with `precision_interval` and `recall_interval`,
        and for costs the mean `cost` and its `cost_interval`. Printing it shows them.

    Raises:
        ValueError: If the rows cannot show the recall or the precision. It says what they can show.

    Example:

    >>> chances = np.linspace(0, 1, 1001)
    >>> threshold = lk.calibration.decision_threshold(chances, chances > 0.5, recall=0.8)
    >>> round(threshold, 2), threshold.precision, round(threshold.recall, 2)
    (0.59, 1.0, 0.82)
    """
    goals = {"recall": recall, "precision": precision, "costs": costs}
    if len(named := [name for name, goal in goals.items() if goal is not None]) != 1:
        raise ValueError(f"Expected one of `recall`, `precision` and `costs`. Received: {named}")
    level = check_open_fraction("level", level)
    return _GOALS[named[0]](*_read(probabilities, y), goals[named[0]], level)


def threshold_for_recall(of_ones: np.ndarray, recall: float, level: float) -> float | None:
    """The k-th lowest score misses too many only if fewer than k rows lie in that lowest share."""
    allowed = binom.cdf(np.arange(len(of_ones)), len(of_ones), 1 - recall) <= 1 - level
    return float(np.sort(of_ones)[allowed.sum() - 1]) if allowed.any() else None


def _by_recall(scores: np.ndarray, is_yes: np.ndarray, recall: float, level: float) -> Decision:
    recall, ones = check_open_fraction("recall", recall), int(is_yes.sum())
    if (threshold := threshold_for_recall(scores[is_yes], recall, level)) is None:
        raise ValueError(
            f"These rows have {ones} ones, and {100 * recall:g}% recall with {100 * level:g}% "
            f"certainty takes {rows_to_tell(recall, level)}. They can show "
            f"{math.floor(100 * (1 - level) ** (1 / ones))}%."
        )
    return Decision.on(threshold, scores, is_yes, level)


def _by_precision(
    scores: np.ndarray, is_yes: np.ndarray, precision: float, level: float
) -> Decision:
    values, ranks = np.unique(scores, return_inverse=True)
    question = ranks / len(values), is_yes, check_open_fraction("precision", precision), level
    if (rank := lowest_safe(*question)) == math.inf:
        raise ValueError(what_rows_show(*question))
    return Decision.on(values[round(rank * len(values))], scores, is_yes, level)


def _by_costs(scores: np.ndarray, is_yes: np.ndarray, costs: Any, level: float) -> Decision:
    if np.shape(costs) != (2,) or not all(check_number("costs", cost) for cost in costs):
        raise invalid("costs", "two above 0: of a false positive, and of a false negative", costs)
    values, ranks = np.unique(scores, return_inverse=True)
    counts = np.stack([np.bincount(ranks, is_yes == k) for k in (0, 1)])
    generator, curves = np.random.default_rng(0), []

    def mean_costs(counts: np.ndarray) -> np.ndarray:
        """Returns the mean cost from each of the `values` up, and then that of never saying yes."""
        zeros, ones = np.pad(counts, [(0, 0), (1, 0)]).cumsum(1)
        return (costs[0] * (zeros[-1] - zeros) + costs[1] * ones) / max(counts.sum(), 1)

    observed = mean_costs(counts)
    for _ in range(_RESAMPLES):
        resampled = mean_costs(generator.poisson(counts))
        best = resampled.argmin()
        curves.append((best, resampled[best] - observed[best]))
    cheapest, errors = np.transpose(curves)
    place = int(np.median(cheapest))
    edges = np.r_[values[0], (values[:-1] + values[1:]) / 2, math.inf]
    decision = Decision.on(edges[place], scores, is_yes, level)
    # A resample's cheapest threshold flatters itself as these rows flatter theirs.
    low, high = observed[place] - np.quantile(errors, [(1 + level) / 2, (1 - level) / 2])
    decision.cost, decision.cost_interval = (
        float(observed[place]),
        (max(float(low), 0), float(high)),
    )
    return decision


_GOALS: dict[str, Any] = {"recall": _by_recall, "precision": _by_precision, "costs": _by_costs}


def _read(probabilities: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    shared_index(probabilities, y)
    scores, labels = as_array(probabilities).astype(np.float64), as_labels(y)
    labels = labels[:, -1] if labels.ndim == 2 and labels.shape[1] <= 2 else labels
    if scores.ndim == 2 and scores.shape[1] == 2:
        check_probabilities(scores, "; of two logits, pass the second minus the first")
    scores = scores[:, -1] if scores.ndim == 2 and scores.shape[1] <= 2 else scores
    if scores.ndim != 1 or scores.shape != labels.shape:
        raise ValueError(
            "Expected one probability and one label for each row; for class k of several, pass "
            f"`probabilities[:, k]` and `y == k`. Received: {scores.shape} and {labels.shape}"
        )
    if not np.isfinite(scores).all():
        row = np.isfinite(scores).argmin()
        raise ValueError(f"Expected finite probabilities. Received: {scores[row]} in row {row}")
    if are_strings(labels) or np.unique(labels).tolist() != [0, 1]:
        raise ValueError(
            "Expected labels of both 0 and 1, such as `y == 'fraud'` gives. "
            f"Received: {np.unique(labels)[:5].tolist()}"
        )
    ranks = rankdata(scores) / len(scores)
    check_not_reversed(np.c_[1 - ranks, ranks], labels.astype(int))
    return scores, labels == 1


def _share(hits: int, rows: int, level: float) -> tuple[float, Interval]:
    if not rows:
        return math.nan, (0.0, 1.0)
    low, high = binomtest(hits, rows).proportion_ci(level)
    return hits / rows, (float(low), float(high))
