"""Bootstrap resamples of the test rows. All runs draw the same, so differences are paired."""

from collections.abc import Sequence

import numpy as np

from loras_keras.parsing.evaluation.judging import Outcomes
from paper.study import RESAMPLED_UNIT, Values

RESAMPLES, BINS = 400, 15


def summarise(accuracies: dict[str, list[bool]], outcomes: dict[str, list[Outcomes]]) -> Values:
    """Both hold an entry for each row. Returns each measure, its resamples, and the steps' bins."""
    rows = len(accuracies["frame_accuracy"])
    weights = np.random.default_rng(0).multinomial(rows, np.full(rows, 1 / rows), RESAMPLES)
    weights = np.vstack([np.ones(rows), weights])
    found = {name: weights @ right / rows for name, right in accuracies.items()}
    for name, own in outcomes.items():
        counts, confidences, right = weights @ _binned(own)
        found[name] = abs(confidences - right).sum(1) / counts.sum(1)
    return {
        "test": {name: values[0] for name, values in found.items()},
        "step_bins": _binned(outcomes["step_ece"]).sum(1).tolist(),
        "resampled": {
            k: np.rint(x[1:] / RESAMPLED_UNIT).astype(int).tolist() for k, x in found.items()
        },
    }


def _binned(rows: Sequence[Outcomes]) -> np.ndarray:
    """Returns the count, the summed confidence and the number right, by row and bin."""
    owner = np.repeat(range(len(rows)), [len(row.correct) for row in rows])
    confidences, correct = (np.concatenate(column) for column in zip(*rows, strict=True))
    bins = np.searchsorted(np.linspace(0, 1, BINS + 1)[1:-1], confidences)
    sums = np.zeros((3, len(rows), BINS))
    for total, values in zip(sums, (np.ones(len(bins)), confidences, correct), strict=True):
        np.add.at(total, (owner, bins), values)
    return sums
