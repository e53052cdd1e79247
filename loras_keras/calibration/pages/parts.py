"""What every report is made of: its template, its plots and its tables of labels."""

import base64
import io
import os
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import jinja2
import numpy as np

from loras_keras.calibration.plots import plot_reliability, plot_risk_coverage
from loras_keras.errors import InputError
from loras_keras.utils import atomic
from loras_keras.utils.paths import local_path

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Outcomes = Sequence[Any]  # confidences, and whether each prediction was right

_MARK = '<meta name="generator" content="loras_keras">'
_MOST_CONFUSED = 40


def check_destination(path: Path) -> Path:
    """Refuses, before the slow work, a page that must not or could not be written."""
    if path.is_file() and _MARK.encode() not in path.read_bytes():
        raise InputError(f"{path} exists and is not a report; name another folder")
    return atomic.check_writable(path)


def page_path(out: str | os.PathLike[str]) -> Path:
    """Takes an `.html` file, or a folder for `index.html`."""
    path = local_path(out)
    is_page = path.suffix.lower() in (".html", ".htm")
    return check_destination(path if is_page else path / "index.html")


def render(package: str, template: str, **values: Any) -> str:
    """Fills a template of that package, which can extend `base.html`. Values are escaped."""
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(p, "") for p in (package, __package__)]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = lambda x: "–" if x is None else f"{x:.1%}"
    return environment.get_template(template).render(**values)


class Matrix(NamedTuple):
    names: list[str]
    values: np.ndarray  # a row and a column for each name
    shades: np.ndarray  # from 0 to 1
    labels: int  # how many there are, shown or not


def confusion(pairs: Counter[Any]) -> Matrix:
    """Counts each right label (a row) by the predicted one. Of many, the most confused stay."""
    trouble: Counter[str] = Counter()
    for pair, count in sorted(pairs.items(), key=str):
        trouble.update({name: count * (pair[0] != pair[1]) for name in pair if name})
    names = sorted(name for name, _ in trouble.most_common(_MOST_CONFUSED))
    counts = np.array([[pairs[a, b] for b in names] for a in names], ndmin=2)
    shades = np.sqrt(counts / np.maximum(counts.sum(1, keepdims=True), 1))
    return Matrix(names, counts, shades, len(trouble))


def reliability(diagrams: Mapping[str, Outcomes], **labels: str) -> str:
    """Returns diagrams side by side, under their titles. `labels` may rename the axes."""
    figure = _figure(3.5 * len(diagrams), 3.6)
    axes = figure.subplots(1, len(diagrams), squeeze=False)[0]
    for ax, (title, outcomes) in zip(axes, diagrams.items(), strict=True):
        plot_reliability(*outcomes, ax=ax).set(title=title, **labels)
    return _address(figure)


def risk_coverage(curves: Mapping[str, Outcomes]) -> str:
    figure = _figure(7, 4)
    ax = figure.subplots()
    for name, outcomes in curves.items():
        plot_risk_coverage(*outcomes, label=name, ax=ax)
    return _address(figure)


def _figure(width: float, height: float) -> "Figure":
    from matplotlib.figure import Figure  # slow to import

    return Figure(figsize=(width, height), layout="constrained")


def _address(figure: "Figure") -> str:
    """Returns a `data:` address. Text stays text, for the scripts that Matplotlib's font lacks."""
    import matplotlib

    file = io.BytesIO()
    style = matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "loras_keras"})
    with style, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(file, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()
