"""Formats the cells of a study's tables, and writes its tables and figures."""

import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from loras_keras.utils import atomic
from loras_keras.utils.tables import markdown_table


def spread(values: Iterable[float | None], digits: int = 1, factor: float = 100) -> str:
    """Returns the mean over seeds, by default in percent, and their standard deviation."""
    scaled = [factor * value for value in values if value is not None]
    deviation = f" ± {statistics.stdev(scaled):.{digits}f}" if len(scaled) > 1 else ""
    return f"{statistics.fmean(scaled):.{digits}f}{deviation}" if scaled else ""


def without_empty_columns(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Returns a Markdown table of the columns that hold anything."""
    columns = [column for column in zip(header, *rows, strict=True) if any(map(str, column[1:]))]
    lines = list(zip(*columns, strict=True))
    return markdown_table(lines[0], lines[1:]) if lines else ""


def write_tables(path: Path, sections: Iterable[str]) -> None:
    atomic.write_text(path, "\n\n".join(filter(None, sections)) + "\n")


def write_figure(path: Path, figure: Figure, dpi: int = 90) -> None:
    with atomic.replacing(path) as draft:
        figure.savefig(draft, dpi=dpi)
