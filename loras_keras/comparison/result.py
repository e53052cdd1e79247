"""What `lk.compare` returns."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import stats

from loras_keras.calibration.plots import new_axes
from loras_keras.comparison.log import Run
from loras_keras.ops.arguments import invalid
from loras_keras.utils.tables import aligned_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Score(NamedTuple):
    title: str
    factor: int
    digits: int


SCORES = {
    "accuracy": Score("accuracy %", 100, 2),
    "nll": Score("NLL", 1, 3),
    "ece": Score("ECE %", 100, 2),
    "nll_scaled": Score("NLL, scaled", 1, 3),
    "ece_scaled": Score("ECE %, scaled", 100, 2),
}


class Comparison:
    """The result of `lk.compare`. It prints as a table.

    Attributes:
        runs: A dict for each method and seed: `method`, `alpha`, `seed`, `accuracy`, `nll`, `ece`,
            `temperature`, `nll_scaled`, `ece_scaled`, the scores on the validation rows
            (`val_accuracy`, `val_nll`, `val_ece`), the number of `rows` scored, and `seconds`.
        trials: The same for the values of α that were tried and not chosen.

    Example:

    >>> from sklearn.datasets import load_iris
    >>> rows = load_iris(return_X_y=True)
    >>> def build_model():
    ...     return keras.Sequential([keras.Input((4,)), keras.layers.Dense(3)])
    >>> result = lk.compare(build_model, rows, rows, methods=["none"], seeds=1, epochs=1)
    >>> isinstance(result, lk.Comparison), len(result.runs)
    (True, 1)
    """

    def __init__(self, runs: list[Run], trials: list[Run], has_test: bool) -> None:
        self.runs, self.trials, self._has_test = runs, trials, has_test
        self._methods = list(dict.fromkeys(run["method"] for run in runs))

    def difference(self, method: str, other: str, score: str = "accuracy") -> tuple[float, float]:
        """Returns the mean of `method` minus `other`, and the half-width of its 95% interval.

        It is a t interval over the seeds, paired by seed, and infinite for one seed. If it
        includes 0, the difference is within the noise.

        Args:
            method: The name of a method.
            other: The name of the method to hold it against.
            score: `accuracy`, `nll`, `ece`, `nll_scaled` or `ece_scaled`.

        Returns:
            The mean difference and the half-width.

        Example:

        >>> rows = np.eye(3), np.arange(3)
        >>> def build_model():
        ...     return keras.Sequential([keras.Input((3,)), keras.layers.Dense(3)])
        >>> methods = ["none", "uniform"]
        >>> result = lk.compare(build_model, rows, rows, methods=methods, seeds=1, epochs=1)
        >>> gap, half_width = result.difference("uniform", "none")
        >>> half_width  # one seed cannot tell a difference from noise
        inf
        """
        gaps = self._values(method, score) - self._values(other, score)
        if len(gaps) < 2:
            return float(gaps.mean()), math.inf
        variance = gaps.var(ddof=1) / len(gaps)
        # Seeds can agree by chance on few rows, but a lead of d rows is only sure to √d rows.
        by_rows = 1.96**2 * abs(gaps.mean()) / self.runs[0]["rows"] if score == "accuracy" else 0
        by_seeds = stats.t.ppf(0.975, len(gaps) - 1) ** 2 * variance
        return float(gaps.mean()), math.sqrt(by_seeds + by_rows)

    def plot(self, axes: Sequence[Axes] | None = None) -> Any:
        """Draws accuracy, NLL and ECE on three axes, each seed as a dot, and returns the axes.

        Args:
            axes: Three Matplotlib axes. By default they are those of a new figure.

        Returns:
            The three axes.

        Example:

        >>> rows = np.eye(3), np.arange(3)
        >>> def build_model():
        ...     return keras.Sequential([keras.Input((3,)), keras.layers.Dense(3)])
        >>> result = lk.compare(build_model, rows, rows, methods=["none"], seeds=1, epochs=1)
        >>> result.plot()[0].figure.savefig("comparison.png")
        """
        if axes is None:
            axes = new_axes(10, 1.5 + 0.35 * len(self._methods), ncols=3, sharey=True)
        if len(axes) != 3:
            raise ValueError(f"Expected 3 axes. Received: {len(axes)} axes")
        places = np.arange(len(self._methods))
        for ax, score in zip(axes, ("accuracy", "nll", "ece"), strict=True):
            kinds = [(score, "as trained", "o", "black", -0.13)]
            if score != "accuracy":
                kinds.append((f"{score}_scaled", "after temperature scaling", "D", "white", 0.13))
            for key, label, marker, fill, shift in kinds:
                values = np.array([self._values(m, key) for m in self._methods])
                values = values * SCORES[key].factor
                heights = places + shift * (len(kinds) - 1)
                ax.plot(values, heights, ".", color="0.6", ms=4)
                ax.plot(values.mean(1), heights, marker, mfc=fill, mec="black", ms=5, label=label)
            ax.set_yticks(places, self._methods, parse_math=False)
            ax.set(xlabel=SCORES[score].title, ylim=(len(places) - 0.5, -0.5))
            ax.grid(axis="y", color="0.9")
        axes[1].legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
        return axes

    def __str__(self) -> str:
        header, *rows = self._table()
        lines = [aligned_table(header, rows)]
        seeds, count = len(self.runs) // len(self._methods), self.runs[0]["rows"]
        where = f"{count:,} {'test' if self._has_test else 'validation'} rows"
        source = "the validation rows" if self._has_test else "the other half of the rows"
        lines += [
            "",
            f"Mean ± standard deviation of {seeds} seeds on {where}."
            if seeds > 1
            else f"One seed on {where}, so no difference can be told from noise.",
            f"Scaled: with the temperature fitted on {source}.",
            "* the best of its column; ~ within the noise of the best (95%, paired by seed).",
        ]
        if self.trials and not self._has_test:
            lines.append("α was chosen on these same rows, which flatters it. Pass `test` rows.")
        return "\n".join(lines + self._verdicts() * (seeds > 1))

    __repr__ = __str__

    def _table(self) -> list[list[str]]:
        rows = [["method", "α", *(score.title for score in SCORES.values())]]
        for method in self._methods:
            alpha = next(run["alpha"] for run in self.runs if run["method"] == method)
            cells = (self._cell(method, score) for score in SCORES)
            rows.append([method, "" if alpha is None else f"{alpha:g}", *cells])
        return rows

    def _cell(self, method: str, score: str) -> str:
        _, factor, digits = SCORES[score]
        values = self._values(method, score) * factor
        spread = f" ± {values.std(ddof=1):.{digits}f}" if len(values) > 1 else ""
        pick = max if score == "accuracy" else min
        best = pick(self._methods, key=lambda name: self._values(name, score).mean())
        gap, noise = self.difference(method, best, score)
        mark = " *" if method == best else " ~" if abs(gap) <= noise else ""
        return f"{values.mean():.{digits}f}{spread}{mark}"

    def _verdicts(self) -> list[str]:
        first, *others = self._methods
        lines = []
        for method in others:
            gap, noise = self.difference(method, first)
            verdict = "within the noise" if abs(gap) <= noise else "better" if gap > 0 else "worse"
            lines.append(f"  {method}: {100 * gap:+.2f} ± {100 * noise:.2f} points, {verdict}")
        return ["", f"Accuracy against {first}, with its 95% interval:", *lines] if lines else []

    def _values(self, method: str, score: str) -> np.ndarray:
        if method not in self._methods:
            raise invalid("method", f"one of {self._methods}", method)
        if score not in SCORES:
            raise invalid("score", f"one of {list(SCORES)}", score)
        return np.array([run[score] for run in self.runs if run["method"] == method])
