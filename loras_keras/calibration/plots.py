"""Plots. Each draws on the axes that it is given, or on a new figure, and returns the axes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import binomtest

from loras_keras.calibration.measures import fill_bins
from loras_keras.calibration.threshold import area_under_risk_coverage, risk_coverage_curve
from loras_keras.classifier.labels import as_array, outcomes
from loras_keras.ops.arguments import invalid
from loras_keras.ops.embeddings import ShowsNoise, label_id

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_LABELS = 100
_LINE_STYLES = ("-", "--", "-.", ":")


def plot_reliability(
    confidences: ArrayLike,
    correct: ArrayLike,
    bins: int = 15,
    *,
    binning: str = "width",
    ax: Axes | None = None,
) -> Axes:
    """Draws each bin's accuracy, with its 95% Wilson interval, against its mean confidence.

    This is the reliability diagram. Bars give the bins' shares of the predictions, and numbers
    give their counts.

    Args:
        confidences, correct, bins, binning: As in `expected_calibration_error`.
        ax: The Matplotlib axes to draw on. By default a new figure is made.

    Returns:
        The axes.

    Example:

    >>> ax = lk.calibration.plot_reliability([0.6, 0.8, 0.9, 0.9], [False, True, True, True])
    >>> ax.get_xlabel()
    'confidence'
    """
    filled = fill_bins(*outcomes(confidences, correct), bins, binning)
    alone, ax = ax is None, ax or new_axes(5, 5.3)
    total, centres = filled.counts.sum(), (filled.lows + filled.highs) / 2
    shares, widths = filled.counts / total, filled.highs - filled.lows
    ax.bar(centres, shares, widths, color="0.85", edgecolor="white", label="share of predictions")
    for centre, width, count in zip(centres, widths, filled.counts, strict=True):
        if width > 0.025:  # narrow bins of equal mass would overprint each other
            ax.text(centre, 0.01, f"{count:,}", size=6.5, rotation=90, ha="center", va="bottom")
    ax.plot([0, 1], [0, 1], "--", color="0.4", linewidth=1, label="perfect calibration")
    intervals = [
        binomtest(round(accuracy * count), count).proportion_ci(method="wilson")
        for accuracy, count in zip(filled.accuracies, filled.counts.tolist(), strict=True)
    ]
    ax.vlines(filled.confidences, *np.transpose(intervals), color="0.45", linewidth=1)
    label = "accuracy, 95% interval"
    ax.plot(filled.confidences, filled.accuracies, "ko", ms=4, label=label, clip_on=False)
    box = {"facecolor": "white", "edgecolor": "none", "alpha": 0.85, "pad": 2}
    ax.text(0.03, 0.97, f"ECE {filled.error:.1%}\nn = {total:,}", va="top", bbox=box)
    ax.set(xlim=(0, 1), ylim=(0, 1), xlabel="confidence", ylabel="accuracy", aspect="equal")
    if alone:
        ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.11), ncols=2, frameon=False)
    return ax


def plot_risk_coverage(
    confidences: ArrayLike, correct: ArrayLike, *, label: str = "", ax: Axes | None = None
) -> Axes:
    """Draws `risk_coverage_curve`. Further curves on the same axes get other line styles.

    Args:
        confidences: The probability given to each prediction.
        correct: Whether each prediction was right.
        label: The curve's name in the legend.
        ax: The Matplotlib axes to draw on. By default a new figure is made.

    Returns:
        The axes.

    Example:

    >>> ax = lk.calibration.plot_risk_coverage([0.9, 0.6], [True, False], label="uniform")
    >>> ax.get_legend().get_texts()[0].get_text()
    'AURC 0.2500: uniform'
    """
    curve = risk_coverage_curve(confidences, correct)
    ax = ax or new_axes(5.6, 4.2)
    style = _LINE_STYLES[len(ax.lines) % len(_LINE_STYLES)]
    area = f"AURC {area_under_risk_coverage(confidences, correct):.4f}"
    coverage, risk = np.r_[0, curve.coverage], np.r_[curve.risk[0], curve.risk]
    ax.step(coverage, risk, style, label=f"{area}: {label}" if label else area)
    ax.set(xlim=(0, 1), xlabel="coverage: rows answered", ylabel="risk: mistakes among them")
    for text in ax.legend(loc="upper left").get_texts():
        text.set_parse_math(False)
    return ax


def plot_noise(
    loss: Any,
    labels: Sequence[int | str] | None = None,
    *,
    names: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draws a heat map of the noise that each label (a row) gives to the others (the columns).

    The diagonal stays blank, since LoRAS's share there would hide the rest. The title gives it.

    Args:
        loss: A `LoRAS` or `ConfusionSmoothing` loss or layer, or a `RobustSmoothing`. For the last,
            a row is a true class, and shows the wrong labels that it is given.
        labels: The classes to show, at most 100. By default all.
        names: A name for each class. `labels` may then hold names.
        ax: The Matplotlib axes to draw on. By default a new figure is made.

    Returns:
        The axes.

    Example:

    >>> ax = lk.calibration.plot_noise(lk.losses.ConfusionSmoothing(3), names=["a", "b", "c"])
    >>> ax.images[0].get_array().shape
    (3, 3)
    """
    if not isinstance(loss, ShowsNoise):
        raise invalid("loss", "a `LoRAS`, `ConfusionSmoothing` or `RobustSmoothing`", loss)
    chosen = range(loss.num_classes) if labels is None else labels
    if not 2 <= len(chosen) <= _MOST_LABELS:
        raise ValueError(
            f"Expected 2 to {_MOST_LABELS} classes; choose them with `labels`. "
            f"Received: {len(chosen)} classes"
        )
    ids = [label_id(label, loss.num_classes, names) for label in chosen]
    noise = as_array(loss.noise(ids))[:, ids]
    side = max(4.5, 0.16 * len(ids) + 2)
    ax = ax or new_axes(side + 1, side)
    image = ax.imshow(np.ma.masked_array(noise, np.equal.outer(ids, ids)), cmap="Blues", vmin=0)
    ax.figure.colorbar(image, ax=ax, shrink=0.8, label="share of the label's noise")
    texts = [str(k if names is None else list(names)[k]) for k in ids]
    ax.set_xticks(range(len(ids)), texts, rotation=90, size=8, parse_math=False)
    ax.set_yticks(range(len(ids)), texts, size=8, parse_math=False)
    ax.set(xlabel=loss.noise_axes[1], ylabel=loss.noise_axes[0])
    if own := noise.diagonal().mean():
        ax.set_title(f"{own:.2%} of the noise falls on the label itself", size=10)
    return ax


def new_axes(width: float, height: float, **grid: Any) -> Any:
    from matplotlib import pyplot  # slow to import, and only needed without `ax`

    return pyplot.subplots(figsize=(width, height), layout="constrained", **grid)[1]
