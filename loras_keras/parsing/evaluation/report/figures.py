"""The report's plots, as `data:` addresses of SVG images."""

import base64
import io
import warnings
from collections.abc import Mapping

import matplotlib
from matplotlib.figure import Figure

from loras_keras.calibration.plots import plot_reliability, plot_risk_coverage
from loras_keras.parsing.evaluation.judging import Outcomes

_DIAGRAMS = {"tree_ece_calibrated": "Whole trees", "slot_ece": "Slots"}


def reliability(outcomes: Mapping[str, Outcomes]) -> str:
    shown = {title: outcomes[key] for key, title in _DIAGRAMS.items() if outcomes[key].correct}
    figure = Figure(figsize=(3.5 * len(shown), 3.6), layout="constrained")
    axes = figure.subplots(1, len(shown), squeeze=False)[0]
    for ax, (title, outcome) in zip(axes, shown.items(), strict=True):
        plot_reliability(*outcome, ax=ax).set_title(title)
    return _address(figure)


def risk_coverage(curves: Mapping[str, Outcomes]) -> str:
    figure = Figure(figsize=(7, 4), layout="constrained")
    ax = figure.subplots()
    for name, outcome in curves.items():
        plot_risk_coverage(*outcome, label=name, ax=ax)
    return _address(figure)


def _address(figure: Figure) -> str:
    """Text stays text, so the browser draws the scripts that Matplotlib's font lacks."""
    file = io.BytesIO()
    style = matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "loras_keras"})
    with style, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(file, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()
