"""Reliability diagrams."""

from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from loras_keras.calibration.ece import expected_calibration_error, fill_bins


def reliability_diagram(
    ax: Axes, confidences: ArrayLike, correct: ArrayLike, bins: int = 15
) -> Axes:
    """Draws the accuracy of each bin against its mean confidence, over bars of the bins' sizes."""
    filled = fill_bins(confidences, correct, bins)
    shares = filled.counts / filled.counts.sum()
    ax.bar(filled.centres, shares, width=0.9 / bins, color="0.85", label="share of predictions")
    ax.plot([0, 1], [0, 1], "--", color="0.4", linewidth=1, label="perfect calibration")
    ax.plot(
        filled.confidences, filled.accuracies, "o-", markersize=4, label="accuracy", clip_on=False
    )
    error = expected_calibration_error(confidences, correct, bins)
    ax.text(0.04, 0.96, f"ECE {error:.1%}\nn = {filled.counts.sum():,}", va="top")
    ax.set(xlim=(0, 1), ylim=(0, 1), xlabel="confidence", ylabel="accuracy", aspect="equal")
    return ax
