"""The scores of one trained model."""

from typing import NamedTuple

import numpy as np
from sklearn.metrics import f1_score, recall_score

from loras_keras.calibration.measures import expected_calibration_error
from loras_keras.calibration.temperature import best_temperature, log_sums
from loras_keras.classifier.predictions import Predictions


class Score(NamedTuple):
    title: str
    factor: int
    digits: int
    sign: int = -1  # 1 if higher is better


# The columns of every table.
SCORES = {
    "accuracy": Score("accuracy %", 100, 2, 1),
    "nll": Score("NLL", 1, 3),
    "ece": Score("ECE %", 100, 2),
    "nll_scaled": Score("NLL, scaled", 1, 3),
    "ece_scaled": Score("ECE %, scaled", 100, 2),
}
ALL_SCORES = SCORES | {
    "macro_f1": Score("macro F1 %", 100, 2, 1),
    "balanced_accuracy": Score("balanced accuracy %", 100, 2, 1),
}


def score(validation: Predictions, test: Predictions | None) -> dict[str, float]:
    """Scores the test rows, with the temperature of the validation rows.

    Without test rows, each half of the validation examples gets the other half's temperature.
    """
    temperature = _temperature(validation)
    on_validation = _measures([(validation, 1.0)])
    if test is not None:
        raw, scaled = _measures([(test, 1.0)]), _measures([(test, temperature)])
    else:
        first, second = halves(validation)
        raw = on_validation
        scaled = _measures([(first, _temperature(second)), (second, _temperature(first))])
    return {
        **raw,
        "temperature": temperature,
        "nll_scaled": scaled["nll"],
        "ece_scaled": scaled["ece"],
        **{f"val_{key}": value for key, value in on_validation.items()},
        "rows": len((validation if test is None else test).labels),
    }


def of_classes(labels: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    """Returns the scores that need no probabilities."""
    mean = {"average": "macro", "zero_division": 0}
    return {
        "accuracy": float(np.mean(labels == predicted)),
        "macro_f1": float(f1_score(labels, predicted, **mean)),
        "balanced_accuracy": float(
            recall_score(labels, predicted, labels=np.unique(labels), **mean)
        ),
    }


def halves(rows: Predictions) -> tuple[Predictions, Predictions]:
    """Splits at random, and keeps the rows of a sequence or an image together."""
    examples = np.random.default_rng(0).permutation(np.unique(rows.examples))
    if len(examples) < 2:
        raise ValueError("Expected `test` rows, or 2 or more `validation` examples. Received: 1")
    chosen = np.isin(rows.examples, examples[::2])
    return rows.take(chosen), rows.take(~chosen)


def _temperature(rows: Predictions) -> float:
    return best_temperature(rows.logits, rows.labels)


def _measures(parts: list[tuple[Predictions, float]]) -> dict[str, float]:
    columns = []
    for (logits, labels, *_), temperature in parts:
        sums = log_sums(logits, temperature)
        margins = logits.max(1) - logits[np.arange(len(labels)), labels]
        columns.append((labels, logits.argmax(1), np.exp(-sums), sums + margins / temperature))
    labels, predicted, confidences, losses = map(np.concatenate, zip(*columns, strict=True))
    return {
        **of_classes(labels, predicted),
        "nll": float(losses.mean()),
        "ece": expected_calibration_error(confidences, labels == predicted),
    }
