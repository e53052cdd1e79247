"""What `lk.find_label_errors` returns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from loras_keras.calibration.plots import new_axes
from loras_keras.errors import printable
from loras_keras.utils.tables import aligned_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHOWN = 10


class LabelErrors:
    """The result of `lk.find_label_errors`. It prints the rows to look at first.

    Attributes:
        scores: For each row, 1 minus the probability of its label. Higher is more suspect.
        suggested: For each row, the likeliest label, which for most rows is the given one.
        rows: The places of the rows whose suggested label is another, the most suspect first. They
            count from 0, as `iloc` does; `to_frame()` has a table's own index.

    Example:

    >>> x, y = np.repeat(np.eye(2), 8, axis=0), np.repeat(["cat", "dog"], 8)
    >>> def build_model():
    ...     return keras.Sequential([keras.Input((2,)), keras.layers.Dense(1, "sigmoid")])
    >>> found = lk.find_label_errors(build_model, (x, y), epochs=1, folds=1, verbose=False)
    >>> isinstance(found, lk.LabelErrors), found.scores.shape
    (True, (16,))
    >>> list(found.to_frame().columns)
    ['score', 'label', 'suggested', 'confidence', 'flagged']
    >>> found.plot()[0].get_xlabel()
    'score'
    """

    _index = None  # which a result that an earlier release pickled lacks

    def __init__(
        self,
        probabilities: np.ndarray,
        ids: np.ndarray,
        classes: np.ndarray,
        names: Sequence[Any] | None = None,
        index: Any = None,
    ) -> None:
        self._index = index
        best = probabilities.argmax(1)
        self.scores = 1 - probabilities[np.arange(len(ids)), ids]
        self.suggested = classes[best]
        self._order = np.argsort(-self.scores, kind="stable")
        self.rows = self._order[(best != ids)[self._order]]
        shown = classes if names is None else np.array(list(names), object)
        self._given, self._best = shown[ids], shown[best]
        self._confidence, self._is_flagged = probabilities.max(1), best != ids

    def to_frame(self) -> Any:
        """Returns a pandas data frame of all rows, the most suspect first.

        It has the index of the table or the Series that was searched, or else the rows' places.
        """
        import pandas

        columns = {
            "score": self.scores,
            "label": self._given,
            "suggested": self._best,
            "confidence": self._confidence,
            "flagged": self._is_flagged,
        }
        frame = pandas.DataFrame(columns, self._index)
        return (frame.rename_axis("row") if self._index is None else frame).iloc[self._order]

    def plot(self, axes: Sequence[Axes] | None = None) -> Any:
        """Draws the scores and the commonest suggestions on two axes, and returns the axes."""
        if axes is None:
            axes = new_axes(10, 3.8, ncols=2)
        if len(axes) != 2:
            raise ValueError(f"Expected 2 axes. Received: {len(axes)} axes")
        left, right = axes
        parts = [self.scores[~self._is_flagged], self.scores[self._is_flagged]]
        labels = ["label is the likeliest", "flagged"]
        left.hist(parts, 25, range=(0, 1), stacked=True, color=["0.8", "0.2"], label=labels)
        left.set(xlabel="score", ylabel="rows", xlim=(0, 1))
        left.legend(frameon=False)
        pairs = self._commonest()
        right.barh(range(len(pairs)), [count for _, count in pairs], color="0.2")
        right.set_yticks(range(len(pairs)), [pair for pair, _ in pairs], parse_math=False)
        right.set(xlabel="flagged rows", title="label → suggested", ylim=(_SHOWN - 0.5, -0.5))
        right.locator_params("x", integer=True)
        return axes

    def __str__(self) -> str:
        flagged, rows = len(self.rows), len(self.scores)
        lines = [f"{flagged:,} of {rows:,} labels ({flagged / rows:.1%}) look wrong."]
        if not flagged:
            return lines[0]
        key = "row" if self._index is None else "index"
        table = (
            [
                row if self._index is None else _brief(self._index[row]),
                f"{self.scores[row]:.3f}",
                *(_brief(labels[row]) for labels in (self._given, self._best)),
                f"{self._confidence[row]:.0%}",
            ]
            for row in self.rows[:_SHOWN]
        )
        lines += ["", aligned_table([key, "score", "label", "suggested", "confidence"], table)]
        if flagged > _SHOWN:
            commonest = ", ".join(f"{pair} ({count})" for pair, count in self._commonest()[:3])
            lines += [
                f"... and {flagged - _SHOWN:,} more in `rows`.",
                "",
                f"Commonest: {commonest}",
            ]
        return "\n".join(lines)

    __repr__ = __str__

    def _commonest(self) -> list[tuple[str, int]]:
        pairs = zip(self._given[self.rows], self._best[self.rows], strict=True)
        return [
            (f"{_brief(a)} → {_brief(b)}", n) for (a, b), n in Counter(pairs).most_common(_SHOWN)
        ]


def _brief(name: Any) -> str:
    return printable(f"{name!s:.40}")
