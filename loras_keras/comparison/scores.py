"""The scores of one trained model."""

import numpy as np

from loras_keras.calibration.ece import expected_calibration_error
from loras_keras.calibration.predictions import Predictions
from loras_keras.calibration.temperature import best_temperature, log_sums


def score(validation: Predictions, test: Predictions | None) -> dict[str, float]:
    """Scores the test rows, with the temperature of the validation rows.

    Without test rows, each half of the validation examples gets the other half's temperature.
    """
    temperature = best_temperature(validation.logits, validation.labels)
    on_validation = _measures([(validation, 1.0)])
    if test is not None:
        raw, scaled = _measures([(test, 1.0)]), _measures([(test, temperature)])
    else:
        first, second = halves(validation)
        pairs = (first, second), (second, first)
        raw = on_validation
        scaled = _measures([(a, best_temperature(b.logits, b.labels)) for a, b in pairs])
    return {
        **raw,
        "temperature": temperature,
        "nll_scaled": scaled["nll"],
        "ece_scaled": scaled["ece"],
        **{f"val_{key}": value for key, value in on_validation.items()},
        "rows": len((validation if test is None else test).labels),
    }


def halves(rows: Predictions) -> tuple[Predictions, Predictions]:
    """Splits at random, and keeps the rows of a sequence or an image together."""
    examples = np.random.default_rng(0).permutation(np.unique(rows.examples))
    if len(examples) < 2:
        raise ValueError("Expected `test` rows, or 2 or more `validation` examples. Received: 1")
    chosen = np.isin(rows.examples, examples[::2])
    return Predictions(*(a[chosen] for a in rows)), Predictions(*(a[~chosen] for a in rows))


def _measures(parts: list[tuple[Predictions, float]]) -> dict[str, float]:
    columns = []
    for (logits, labels, _), temperature in parts:
        sums = log_sums(logits, temperature)
        margins = logits.max(1) - logits[np.arange(len(labels)), labels]
        columns.append((logits.argmax(1) == labels, np.exp(-sums), sums + margins / temperature))
    correct, confidences, losses = map(np.concatenate, zip(*columns, strict=True))
    return {
        "accuracy": float(correct.mean()),
        "nll": float(losses.mean()),
        "ece": expected_calibration_error(confidences, correct),
    }
