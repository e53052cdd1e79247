"""Notices wrong validation labels where no `RobustSmoothing` says to expect them."""

import warnings

import numpy as np
from scipy.special import softmax

from loras_keras.calibration.wrong_labels import LEAST_GAIN, are_soft, with_even_noise
from loras_keras.classifier.predictions import Predictions

_SHARE_TO_WARN, _SHARE_TO_ASK = 0.04, 0.1
_MOST_CELLS, _SURE = 2**18, 0.9
_FEWEST_SURE, _LEAST_ACCURACY = 0.1, 0.7


def check_labels_look_right(rows: Predictions) -> None:
    """Asks about labels of which many look wrong, and warns where the evidence is weaker.

    The rows cannot tell wrong labels from a model that is sure of its mistakes, so the user has to.
    """
    rows = rows.take(slice(None, None, 1 + rows.logits.size // _MOST_CELLS))
    is_mistake = rows.logits.argmax(1) != rows.classes
    is_sure = _surest(softmax(rows.logits, axis=1).max(1), is_mistake)
    if (share := _wrong_share(rows, is_mistake[is_sure])) < _SHARE_TO_WARN:
        return
    message = (
        f"The model's surest answers often differ from the validation labels. If about {share:.0%} "
        "of those are wrong, pass `noise=lk.losses.RobustSmoothing()`. If they are right, and the "
        "model has overfitted or the rows are unlike its own, pass `noise=False`."
    )
    if share > _SHARE_TO_ASK and not _are_mostly_repeats(rows.logits):
        raise ValueError(message)
    warnings.warn(f"{message} For now they are taken as right.", stacklevel=5)


def _surest(confidences: np.ndarray, is_mistake: np.ndarray) -> np.ndarray:
    """An underconfident model is seldom sure, so its best tenth stands in, unless it is weak.

    The unsure mistakes of a weak model, such as a small forest, would pass for noise.
    """
    is_best = confidences >= (least := np.quantile(confidences, 1 - _FEWEST_SURE))
    of_all, of_best = 1 - is_mistake.mean(), 1 - is_mistake[is_best].mean()
    is_weak = of_best < 0.5 or of_all < _LEAST_ACCURACY * of_best
    return confidences > _SURE if least > _SURE or is_weak else is_best


def _wrong_share(rows: Predictions, sure_mistakes: np.ndarray) -> float:
    """Returns 0 unless the rows clearly show one, which those of two classes cannot."""
    if (size := rows.logits.shape[1]) == 2 or are_soft(rows):
        return 0
    if sure_mistakes.sum() <= _SHARE_TO_WARN * len(sure_mistakes):
        return 0
    counts = np.bincount(rows.classes, minlength=size) + 1
    noisy, gain = with_even_noise(rows, counts / counts.sum())
    return noisy.wrong_share if gain > LEAST_GAIN else 0


def _are_mostly_repeats(answers: np.ndarray) -> bool:
    """A tree gives one answer to all the rows of a leaf, so it cannot rank them."""
    return len(np.unique(answers, axis=0)) < len(answers) / 2
