"""What `lk.find_label_errors` returns."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from loras_keras.calibration.pages import parts
from loras_keras.calibration.pages.examples import Examples
from loras_keras.calibration.plots import new_axes
from loras_keras.errors import printable
from loras_keras.utils import atomic
from loras_keras.utils.tables import aligned_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHOWN = 10
_MOST_IN_REPORT = 1000


class Layout(NamedTuple):
    """Where each judged label stands among the `given` ones, if a row has several, or none."""

    given: np.ndarray
    examples: np.ndarray
    positions: np.ndarray
    columns: np.ndarray | None  # for several sigmoids

    def filled(self, values: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Returns `others`, which has the labels' shape, with the judged labels' values in it."""
        width = 1 if self.columns is None else self.given.shape[-1]
        result = others.reshape(len(others), -1, width).copy()
        result[self.examples, self.positions, 0 if self.columns is None else self.columns] = values
        return result.reshape(others.shape)


class LabelErrors:
    """The result of `lk.find_label_errors`. It prints the rows to look at first.

    Attributes:
        scores: For each label, 1 minus its probability. Higher is more suspect. A label that is
            masked or ignored has NaN.
        suggested: The labels, with the likeliest other class in place of each that is flagged.
            One-hot labels become class ids.
        rows: The places of the rows that have a flagged label, the most suspect first. They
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

    # A result that an earlier release pickled lacks these.
    _index = None
    _layout: Layout | None = None

    def __init__(
        self,
        probabilities: np.ndarray,
        ids: np.ndarray,
        classes: np.ndarray,
        names: Sequence[Any] | None = None,
        index: Any = None,
        flagged: np.ndarray | None = None,
        layout: Layout | None = None,
    ) -> None:
        self._index, self._layout, places = index, layout, np.arange(len(ids))
        self._is_flagged = probabilities.argmax(1) != ids if flagged is None else flagged
        best, suspects = ids.copy(), np.flatnonzero(self._is_flagged)
        is_given = ids[suspects, None] == np.arange(len(classes))
        best[suspects] = np.where(is_given, -1, probabilities[suspects]).argmax(1)
        self.scores, self.suggested = 1 - probabilities[places, ids], classes[best]
        self._order = np.lexsort([probabilities[places, ids], ~self._is_flagged])
        self.rows, self._confidence = self._suspects, probabilities[places, best]
        if layout and layout.columns is not None:
            names = range(layout.given.shape[-1]) if names is None else names
            shown = np.array([[f"not {name}", str(name)] for name in names], object)
            self._given, self._best = shown[layout.columns, ids], shown[layout.columns, best]
        else:
            shown = classes if names is None else np.array(list(names), object)
            self._given, self._best = shown[ids], shown[best]
        if layout:
            self._scores = self.scores
            self.scores = layout.filled(self.scores, np.full(layout.given.shape, np.nan))
            given = layout.given.astype(np.result_type(layout.given, classes))
            self.suggested = layout.filled(self.suggested, given)
            self.rows = np.array([*dict.fromkeys(layout.examples[self.rows])], int)

    @property
    def _suspects(self) -> np.ndarray:
        return self._order[self._is_flagged[self._order]]

    def _columns(self) -> dict[str, np.ndarray]:
        """Has a row for each judged label."""
        layout = self._layout
        has_positions = layout and layout.given.ndim > 1 + (layout.columns is not None)
        return {
            **({"position": layout.positions} if layout and has_positions else {}),
            "score": self._scores if layout else self.scores,
            "label": self._given,
            "suggested": self._best,
            "confidence": self._confidence,
            "flagged": self._is_flagged,
        }

    def _places(self) -> np.ndarray:
        return self._layout.examples if self._layout else np.arange(len(self.scores))

    def to_frame(self) -> Any:
        """Returns a pandas data frame of all judged labels, the most suspect first.

        It has the index of the table or the Series that was searched, or else the rows' places.
        The label of a token also has its `position`.
        """
        import pandas

        index = (
            pandas.RangeIndex(len(self.scores), name="row") if self._index is None else self._index
        )
        return pandas.DataFrame(self._columns(), index[self._places()]).iloc[self._order]

    def report(
        self, out: str | os.PathLike[str], *, examples: Any = None, title: str | None = None
    ) -> Path:
        """Writes one HTML page on which to review the flagged labels, up to 1,000 of them.

        Args:
            out: An `.html` file, or a folder for `index.html`. An earlier report there is replaced.
            examples: A text, a list of tokens, a picture or a picture's path for each row, or a
                pandas table.
            title: The heading of the page.

        Returns:
            The path of the page.

        Example:

        >>> found = lk.find_label_errors([0.9, 0.1, 0.8, 0.95], [1, 0, 1, 0])
        >>> found.report("review", examples=["great", "bad", "good", "superb"]).as_posix()
        'review/index.html'
        """
        path, shown = parts.page_path(out), Examples(examples, len(self.scores))
        suspects = self._listed(_MOST_IN_REPORT)
        for each in suspects:
            each["example"] = shown.show(each["place"], each.get("position"))
        page = parts.render(
            __package__,
            "suspects.html",
            title=title or "Labels to review",
            headline=self._headline(),
            flagged=len(self._suspects),
            suspects=suspects,
            commonest=self._commonest(),
            has_examples=bool(shown),
            has_index=self._index is not None,
        )
        atomic.write_text(path, page)
        return path

    def _listed(self, most: int) -> list[dict[str, Any]]:
        columns, places = self._columns(), self._places()
        return [
            {name: values[i] for name, values in columns.items()}
            | {
                "place": int(places[i]),
                "row": places[i] if self._index is None else self._index[places[i]],
            }
            for i in self._suspects[:most]
        ]

    def _headline(self) -> str:
        flagged, labels = len(self._suspects), len(self._is_flagged)
        return f"{flagged:,} of {labels:,} labels ({flagged / labels:.1%}) look wrong."

    def plot(self, axes: Sequence[Axes] | None = None) -> Any:
        """Draws the scores and the commonest suggestions on two axes, and returns the axes."""
        if axes is None:
            axes = new_axes(10, 3.8, ncols=2)
        if len(axes) != 2:
            raise ValueError(f"Expected 2 axes. Received: {len(axes)} axes")
        left, right = axes
        scores, labels = self._columns()["score"], ["not flagged", "flagged"]
        both = [scores[~self._is_flagged], scores[self._is_flagged]]
        left.hist(both, 25, range=(0, 1), stacked=True, color=["0.8", "0.2"], label=labels)
        left.set(xlabel="score", ylabel="rows", xlim=(0, 1))
        left.legend(frameon=False)
        pairs = self._commonest()
        right.barh(range(len(pairs)), [count for _, count in pairs], color="0.2")
        right.set_yticks(range(len(pairs)), [pair for pair, _ in pairs], parse_math=False)
        right.set(xlabel="flagged rows", title="label → suggested", ylim=(_SHOWN - 0.5, -0.5))
        right.locator_params("x", integer=True)
        return axes

    def __str__(self) -> str:
        flagged, lines = len(self._suspects), [self._headline()]
        if not flagged:
            return lines[0]
        listed = self._listed(_SHOWN)
        position = ["position"] if "position" in listed[0] else []
        table = (
            [
                *(_brief(each[key]) for key in ("row", *position)),
                f"{each['score']:.3f}",
                *(_brief(each[key]) for key in ("label", "suggested")),
                f"{each['confidence']:.0%}",
            ]
            for each in listed
        )
        key = "row" if self._index is None else "index"
        lines += [
            "",
            aligned_table([key, *position, "score", "label", "suggested", "confidence"], table),
        ]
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
        pairs = zip(self._given[self._suspects], self._best[self._suspects], strict=True)
        return [
            (f"{_brief(a)} → {_brief(b)}", n) for (a, b), n in Counter(pairs).most_common(_SHOWN)
        ]


def _brief(name: Any) -> str:
    return printable(f"{name!s:.40}")
