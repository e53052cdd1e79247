"""What `lk.compare` returns."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import stats

from loras_keras.calibration.plots import new_axes
from loras_keras.comparison.log import Run
from loras_keras.comparison.scores import ALL_SCORES, SCORES
from loras_keras.ops.arguments import invalid
from loras_keras.utils.tables import aligned_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Comparison:
    """The result of `lk.compare`. It prints as a table.

    Attributes:
        runs: A dict for each method and seed: `method`, `alpha`, `seed`, `accuracy`, `macro_f1`,
            `balanced_accuracy`, `nll`, `ece`, `temperature`, `nll_scaled`, `ece_scaled`, the scores
            on the validation rows (such as `val_accuracy`), the `rows` scored, and `seconds`.
        trials: The same for the values of α that were tried and not chosen.
        baseline: The scores of always predicting the commonest training label.
        best_run: Of the method with the best mean validation score, the seed with the best.
        best_model: The trained model of `best_run`. If that run came from the `log`, it is trained
            again when you first ask for it.

    Example:

    >>> from sklearn.datasets import load_iris
    >>> rows = load_iris(return_X_y=True)
    >>> def build_model():
    ...     return keras.Sequential([keras.Input((4,)), keras.layers.Dense(3)])
    >>> result = lk.compare(build_model, rows, rows, methods=["none"], seeds=1, epochs=1)
    >>> isinstance(result, lk.Comparison), len(result.runs)
    (True, 1)
    """

    # What a result that an earlier release pickled lacks.
    _score = "accuracy"
    baseline: Mapping[str, float] = MappingProxyType({})

    def __init__(
        self,
        runs: list[Run],
        trials: list[Run],
        has_test: bool,
        score: str = "accuracy",
        baseline: Mapping[str, float] | None = None,
    ) -> None:
        self.runs, self.trials, self._has_test = runs, trials, has_test
        self._score, self.baseline = score, baseline or {}
        self._methods = list(dict.fromkeys(run["method"] for run in runs))

    def _set_best(self, run: Run, model: Callable[[], Any]) -> None:
        self.best_run, self._best_model = run, model

    @functools.cached_property
    def best_model(self) -> Any:
        if not hasattr(self, "_best_model"):
            raise AttributeError("A pickled comparison has no `best_model`; save that apart.")
        return self._best_model()

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if "best_model" not in key}

    def difference(self, method: str, other: str, score: str | None = None) -> tuple[float, float]:
        """Returns the mean of `method` minus `other`, and the half-width of its 95% interval.

        It is a t interval over the seeds, paired by seed, and infinite for one seed. If it
        includes 0, the difference is within the noise.

        Args:
            method: The name of a method.
            other: The name of the method to hold it against.
            score: `accuracy`, `macro_f1`, `balanced_accuracy`, `nll`, `ece`, `nll_scaled` or
                `ece_scaled`. The default is the `score` of the comparison.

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
        score = score or self._score
        gaps = self._values(method, score) - self._values(other, score)
        if len(gaps) < 2:
            return float(gaps.mean()), math.inf
        variance = gaps.var(ddof=1) / len(gaps)
        # Seeds can agree by chance on few rows, but a lead of d rows is only sure to √d rows.
        by_rows = 1.96**2 * abs(gaps.mean()) / self.runs[0]["rows"] * (ALL_SCORES[score].sign > 0)
        by_seeds = stats.t.ppf(0.975, len(gaps) - 1) ** 2 * variance
        return float(gaps.mean()), math.sqrt(by_seeds + by_rows)

    def plot(self, axes: Sequence[Axes] | None = None) -> Any:
        """Draws accuracy or your `score`, NLL and ECE on three axes, with each seed as a dot.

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
        first = self._score if ALL_SCORES[self._score].sign > 0 else "accuracy"
        for ax, score in zip(axes, (first, "nll", "ece"), strict=True):
            kinds = [(score, "as trained", "o", "black", -0.13)]
            if score != first:
                kinds.append((f"{score}_scaled", "after temperature scaling", "D", "white", 0.13))
            for key, label, marker, fill, shift in kinds:
                values = np.array([self._values(m, key) for m in self._methods])
                values = values * ALL_SCORES[key].factor
                heights = places + shift * (len(kinds) - 1)
                ax.plot(values, heights, ".", color="0.6", ms=4)
                ax.plot(values.mean(1), heights, marker, mfc=fill, mec="black", ms=5, label=label)
            ax.set_yticks(places, self._methods, parse_math=False)
            ax.set(xlabel=ALL_SCORES[score].title, ylim=(len(places) - 0.5, -0.5))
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
        if self._fails_baseline(self._score):
            lines.append(
                "No method beats always predicting the majority class, so none has a star."
            )
        if self.trials and not self._has_test:
            lines.append("α was chosen on these same rows, which flatters it. Pass `test` rows.")
        if seeds > 1:
            lines += self._verdicts()
        return "\n".join(lines)

    __repr__ = __str__

    def _table(self) -> list[list[str]]:
        columns = {self._score: ALL_SCORES[self._score]} if self._score not in SCORES else {}
        columns |= SCORES
        rows = [["method", "α", *(score.title for score in columns.values())]]
        for method in self._methods:
            alpha = next(run["alpha"] for run in self.runs if run["method"] == method)
            cells = (self._cell(method, score) for score in columns)
            rows.append([method, "" if alpha is None else f"{alpha:g}", *cells])
        if self.baseline:
            cells = (f"{100 * self.baseline[s]:.2f}" if s in self.baseline else "" for s in columns)
            rows.append(["(majority class)", "", *cells])
        return rows

    def _best(self, score: str) -> str:
        return max(
            self._methods, key=lambda m: ALL_SCORES[score].sign * self._values(m, score).mean()
        )

    def _fails_baseline(self, score: str) -> bool:
        best = self._values(self._best(score), score).mean()
        return bool(best <= self.baseline.get(score, -math.inf) + 1e-12)

    def _cell(self, method: str, score: str) -> str:
        _, factor, digits, _ = ALL_SCORES[score]
        values, best = self._values(method, score) * factor, self._best(score)
        spread = f" ± {values.std(ddof=1):.{digits}f}" if len(values) > 1 else ""
        gap, noise = self.difference(method, best, score)
        mark = " *" if method == best else " ~" if abs(gap) <= noise else ""
        if self._fails_baseline(score) or self._fails_baseline(self._score):
            mark = ""
        return f"{values.mean():.{digits}f}{spread}{mark}"

    def _verdicts(self) -> list[str]:
        first, *others = self._methods
        title, factor, digits, sign = ALL_SCORES[self._score]
        lines, unit = [], " points" if factor > 1 else ""
        for method in others:
            gap, noise = (factor * value for value in self.difference(method, first))
            verdict = (
                "within the noise" if abs(gap) <= noise else "better" if sign * gap > 0 else "worse"
            )
            size = f"{gap:+.{digits}f} ± {noise:.{digits}f}{unit}"
            lines.append(f"  {method}: {size}, {verdict}")
        heading = (
            f"{title[0].upper()}{title[1:].rstrip(' %')} against {first}, with its 95% interval:"
        )
        return ["", heading, *lines] if lines else []

    def _values(self, method: str, score: str) -> np.ndarray:
        if method not in self._methods:
            raise invalid("method", f"one of {self._methods}", method)
        if score not in (known := [s for s in ALL_SCORES if all(s in run for run in self.runs)]):
            raise invalid("score", f"one of {known}", score)
        return np.array([run[score] for run in self.runs if run["method"] == method])
