"""Paired 95% intervals for the difference between two methods, over seeds or over test rows."""

from collections.abc import Mapping, Sequence

import numpy as np

import loras_keras as lk
from loras_keras.utils.bins import assign_bins
from pipelines.common.grid import Scores
from pipelines.common.params import Values

_RESAMPLES, _BINS = 400, 15
_STORED_UNIT = 1e-4  # resampled measures are stored as whole multiples of this

# The confidences of one row's predictions, and whether each prediction was right.
Outcomes = tuple[Sequence[float], Sequence[bool]]


def paired(first: Sequence[Scores], second: Sequence[Scores]) -> list[list[Scores]]:
    """Returns each method's runs with the seeds that both have, in the same order."""
    by_seed = [{run["seed"]: run for run in runs} for runs in (first, second)]
    shared = sorted(by_seed[0].keys() & by_seed[1].keys())
    return [[runs[seed] for seed in shared] for runs in by_seed]


def over_seeds(first: Sequence[Scores], second: Sequence[Scores], measure: str = "accuracy") -> str:
    """Returns the mean difference in points ± half its interval, as `lk.compare` computes them.

    `measure` names a share of the runs' `rows`.
    """
    runs = [
        run | {"method": method, "accuracy": run[measure]}
        for method, seeds in zip(("first", "second"), paired(first, second), strict=True)
        for run in seeds
    ]
    mean, half_width = lk.Comparison(runs, [], has_test=True).difference("first", "second")
    return f"{100 * mean:+.2f} ± {100 * half_width:.2f}"


def over_rows(
    first: Sequence[Values], second: Sequence[Values], measure: str, relative: bool = False
) -> str:
    """Returns the difference of the means over seeds in points, and its bootstrap interval.

    Each side holds a result of `resample` for each seed. A `relative` difference is in percent
    of the second mean. The text is empty if a side lacks the measure.
    """
    if not first or any(measure not in seed["resampled"] for seed in (*first, *second)):
        return ""
    first_means, second_means = (
        np.mean([[seed[measure] / _STORED_UNIT, *seed["resampled"][measure]] for seed in side], 0)
        for side in (first, second)
    )
    unit = 1 / second_means if relative else _STORED_UNIT
    mean, *resampled = 100 * (first_means - second_means) * unit
    low, high = np.percentile(resampled, [2.5, 97.5])
    style = "+z.0f" if relative else "+z.1f"
    return f"{mean:{style}}{'%' * relative} ({low:{style}}, {high:{style}})"


def resample(accuracies: dict[str, list[bool]], errors: Mapping[str, Sequence[Outcomes]]) -> Values:
    """Returns each accuracy and ECE, and under `resampled` their values on bootstrap resamples.

    Every list has an entry for each row. All runs draw the same resamples, so that their
    differences are paired.
    """
    rows = len(next(iter(accuracies.values())))
    draws = np.random.default_rng(0).multinomial(rows, np.full(rows, 1 / rows), _RESAMPLES)
    weights = np.vstack([np.ones(rows), draws])
    measures = {name: weights @ correct / rows for name, correct in accuracies.items()}
    for name, outcomes in errors.items():
        counts, confidences, correct = weights @ bin_sums(outcomes)
        measures[name] = abs(confidences - correct).sum(1) / counts.sum(1)
    return {name: values[0] for name, values in measures.items()} | {
        "resampled": {
            name: np.rint(values[1:] / _STORED_UNIT).astype(int).tolist()
            for name, values in measures.items()
        }
    }


def bin_sums(outcomes: Sequence[Outcomes]) -> np.ndarray:
    """Returns the count, the summed confidence and the number right, each by row and bin."""
    row_ids = np.repeat(range(len(outcomes)), [len(correct) for _, correct in outcomes])
    confidences, correct = (np.concatenate(column) for column in zip(*outcomes, strict=True))
    _, bin_ids = assign_bins(confidences, _BINS)
    sums = np.zeros((3, len(outcomes), _BINS))
    for total, values in zip(sums, (np.ones(len(correct)), confidences, correct), strict=True):
        np.add.at(total, (row_ids, bin_ids), values)
    return sums
