"""`report`: one page on how far a classifier's probabilities can be trusted."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
from scipy.special import softmax
from sklearn.metrics import average_precision_score, precision_recall_fscore_support, roc_auc_score

from loras_keras.calibration.calibrators import CALIBRATORS, best_method, held_out
from loras_keras.calibration.decisions import threshold_for_recall
from loras_keras.calibration.measures import (
    brier_score,
    classwise_calibration_error,
    expected_calibration_error,
    negative_log_likelihood,
)
from loras_keras.calibration.pages import parts
from loras_keras.calibration.pages.examples import Examples
from loras_keras.calibration.sets import limit
from loras_keras.calibration.threshold import highest_precision, lowest_safe
from loras_keras.classifier.batches import Batches
from loras_keras.classifier.predictions import Output, Predictions
from loras_keras.classifier.saved import lifted, read_source
from loras_keras.losses.compiled import Reading
from loras_keras.utils import atomic

_PRECISIONS, _RECALLS, _COVERAGES = (
    (0.8, 0.9, 0.95, 0.99),
    (0.5, 0.8, 0.9, 0.95),
    (0.8, 0.9, 0.95, 0.99),
)
_LEVEL, _UNBALANCED, _FEWEST_OF_CLASS = 0.9, 0.7, 20
_MOST_CLASSES, _MOST_MISTAKES = 200, 50
_MOST_CELLS_TO_COMPARE = 2_000_000  # fitting every calibrator five times takes long beyond this


def report(
    model: Any,
    data: Any,
    out: str | os.PathLike[str],
    *,
    title: str | None = None,
    examples: Any = None,
    names: Sequence[Any] | None = None,
    from_logits: bool | None = None,
    ignore_class: int | None = None,
    axis: int | None = None,
    multi_label: bool | None = None,
    batch_size: int = 32,
) -> Path:
    """Writes one HTML page about a classifier, which needs no other file.

    For each output it shows the scores beside the majority class's, what each method of `calibrate`
    would gain, the reliability diagrams, safe thresholds, conformal sets, each class's scores and
    the most confident mistakes. Where one class has 70% of the rows, it leads with the precision,
    the recall and the average precision of the others.

    Args:
        model: A trained classifier or its predictions, as in `calibrate`.
        data: Rows that the model did not train on, as in `calibrate`. A soft label counts as its
            likeliest class, and any sample weights are 0 or 1.
        out: An `.html` file, or a folder for `index.html`. An earlier report there is replaced.
        title: The heading of the page.
        examples: A text, a list of tokens, a picture or a picture's path for each row, or a pandas
            table. The page shows those of the mistakes.
        names: A name for each class or each sigmoid, if the model has one output. String labels
            are matched to these, or else stand for the classes in sorted order.
        from_logits, ignore_class, axis, multi_label, batch_size: As in `calibrate`.

    Returns:
        The path of the page.

    Example:

    >>> model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1, "sigmoid")])
    >>> rows = np.random.normal(size=(50, 4)), np.arange(50) % 2
    >>> lk.calibration.report(model, rows, "report", names=["stays", "leaves"]).as_posix()
    'report/index.html'
    """
    path, name = parts.page_path(out), model.name if isinstance(model, keras.Model) else None
    reading = Reading(from_logits, ignore_class, axis, multi_label, names)
    _, rows, outputs = read_source(model, data, "data", batch_size, reading)
    if examples is not None and rows.row_names(np.zeros(1, int)) is None:
        raise ValueError("Expected `examples` beside arrays, or a data set that does not shuffle.")
    shown = Examples(
        examples, 0 if examples is None else sum(len(keras.tree.flatten(b.y)[0]) for b in rows)
    )
    sections = {
        i: _section(out, rows, shown) for i, out in enumerate(outputs) if isinstance(out, Output)
    }
    page = parts.render(__package__, "classifier.html", title=title, name=name, sections=sections)
    atomic.write_text(path, page)
    return path


def _section(output: Output, data: Batches, shown: Examples) -> dict[str, Any]:
    if output.rows.weights is not None:
        raise ValueError("Expected sample weights of 0 or 1 in a report. Received: other weights")
    rows = output.rows._replace(labels=output.rows.classes)
    size = max(output.sigmoids, rows.logits.shape[1])
    names = _distinct(output.names or range(size))
    chances = softmax(rows.logits.astype(np.float64), axis=1)
    predicted, is_multi_label = chances.argmax(1), rows.columns is not None
    top = chances.max(1), predicted == rows.labels
    # A model of two classes is acted on when it says 1, and any other whatever it says.
    is_binary = chances.shape[1] == 2
    acted_on = (chances[:, 1], rows.labels == 1) if is_binary else top

    versions, advice = {"as it is": chances}, None
    examples = len(np.unique(rows.examples))
    if chances.size <= _MOST_CELLS_TO_COMPARE and examples > 1:
        for method in CALIBRATORS:
            versions[method] = np.zeros_like(chances)
            for places, block in held_out(output._replace(rows=lifted(rows)), method):
                versions[method][places] = block
        places = np.arange(len(chances))
        advice = best_method(rows, {title: [(places, p)] for title, p in versions.items()})
    diagrams = {title: versions[title] for title in ("as it is", advice) if title}
    classes = _classes(rows, chances, names)
    pairs = Counter(zip(rows.labels.tolist(), predicted.tolist(), strict=True))
    return {
        "sigmoids": output.sigmoids,
        "is_binary": is_binary,
        "rare": _rare_classes(rows, chances, names) if _majority(rows) >= _UNBALANCED else None,
        "positive": None if is_multi_label else names[1],
        "rows": len(predicted),
        "examples": examples,
        "accuracy": top[1].mean(),
        "majority": _majority(rows),
        "macro_f1": np.mean([each["f1"] for each in classes]),
        "auroc": roc_auc_score(acted_on[1], acted_on[0]) if 0 < acted_on[1].mean() < 1 else None,
        "versions": {title: _calibration(rows, each) for title, each in versions.items()},
        "advice": advice,
        "reliability": _reliability(diagrams, rows, is_binary),
        "risk_coverage": parts.risk_coverage({"": top}),
        "thresholds": [_for_precision(*acted_on, precision) for precision in _PRECISIONS],
        "highest_precision": highest_precision(*acted_on, 1, _LEVEL),
        "recalls": [_for_recall(*acted_on, recall) for recall in _RECALLS if is_binary],
        "sets": [] if is_multi_label else _sets(rows, chances),
        "classes": classes if len(classes) <= _MOST_CLASSES else _most_frequent(classes),
        "num_classes": len(classes),
        "confusion": None
        if is_multi_label
        else parts.confusion(Counter({(names[a], names[b]): n for (a, b), n in pairs.items()})),
        "mistakes": _mistakes(rows, chances, names, data, shown),
        "has_examples": bool(shown),
        "has_index": data.index is not None,
    }


def _distinct(names: Any) -> list[str]:
    texts = [str(name) or "(no name)" for name in names]
    counts = Counter(texts)
    return [f"{text} ({k})" if counts[text] > 1 else text for k, text in enumerate(texts)]


def _majority(rows: Predictions) -> float:
    """Returns the accuracy of always giving each output's commonest label."""
    if rows.columns is None:
        return np.bincount(rows.labels).max() / len(rows.labels)
    ones, counts = np.bincount(rows.columns, rows.labels), np.bincount(rows.columns)
    return np.maximum(ones, counts - ones).sum() / counts.sum()


def _calibration(rows: Predictions, chances: np.ndarray) -> dict[str, float]:
    correct = chances.argmax(1) == rows.labels
    columns = np.zeros(len(chances)) if rows.columns is None else rows.columns
    each = (columns == k for k in np.unique(columns))  # pooled sigmoids would hide their errors
    classwise = [classwise_calibration_error(chances[own], rows.labels[own]) for own in each]
    return {
        "accuracy": correct.mean(),
        "ece": expected_calibration_error(chances.max(1), correct),
        "classwise": float(np.mean(classwise)),
        "nll": negative_log_likelihood(chances, rows.labels),
        "brier": brier_score(chances, rows.labels),
    }


def _reliability(diagrams: dict[str, np.ndarray], rows: Predictions, sigmoid: bool) -> str:
    if sigmoid:
        outcomes = {title: (p[:, 1], rows.labels == 1) for title, p in diagrams.items()}
        return parts.reliability(outcomes, xlabel="probability of 1", ylabel="share labelled 1")
    return parts.reliability(
        {t: (p.max(1), p.argmax(1) == rows.labels) for t, p in diagrams.items()}
    )


def _rare_classes(
    rows: Predictions, chances: np.ndarray, names: list[str]
) -> dict[str, Any] | None:
    """Returns the mean scores of all classes but the commonest, or of each sigmoid's ones."""
    predicted = chances.argmax(1)
    if rows.columns is None:
        ids = np.setdiff1d(rows.labels, np.bincount(rows.labels).argmax())[:_MOST_CLASSES]
        each = [(rows.labels == k, predicted == k, chances[:, k]) for k in ids]
    else:
        ids = np.unique(rows.columns[rows.labels == 1])
        both = rows.labels == 1, predicted == 1, chances[:, 1]
        each = [tuple(x[rows.columns == k] for x in both) for k in ids]
    if not each:
        return None
    scores = [
        [
            said[y].sum() / max(said.sum(), 1),
            said[y].mean(),
            average_precision_score(y, p),
            y.mean(),
        ]
        for y, said, p in each
    ]
    keys = "precision", "recall", "average_precision", "share"
    return dict(zip(keys, np.mean(scores, 0), strict=True)) | {"names": [names[k] for k in ids]}


def _for_precision(confidences: np.ndarray, correct: np.ndarray, wanted: float) -> dict[str, Any]:
    return _threshold(
        confidences, correct, wanted, lowest_safe(confidences, correct, wanted, _LEVEL)
    )


def _for_recall(chances: np.ndarray, is_one: np.ndarray, wanted: float) -> dict[str, Any]:
    value = threshold_for_recall(chances[is_one], wanted, _LEVEL)
    return _threshold(chances, is_one, wanted, np.inf if value is None else value)


def _threshold(
    confidences: np.ndarray, correct: np.ndarray, wanted: float, value: float
) -> dict[str, Any]:
    accepted = confidences >= value
    return {
        "wanted": wanted,
        "value": max(np.ceil(value * 1e6 - 1.1), 0) / 1e6 if accepted.any() else None,
        "accepted": accepted.mean(),
        "precision": correct[accepted].sum() / max(1, accepted.sum()),
        "recall": correct[accepted].sum() / max(1, correct.sum()),
    }


def _sets(rows: Predictions, chances: np.ndarray) -> list[dict[str, Any]]:
    """Fits conformal sets on each half of the examples, and tries them on the other."""
    examples, index = np.unique(rows.examples, return_inverse=True)
    half = (np.random.default_rng(0).permutation(len(examples)) % 2)[index]
    of_labels, found = chances[np.arange(len(chances)), rows.labels], []
    for coverage in _COVERAGES:
        limits = np.array([limit(of_labels[half != k], coverage) for k in (0, 1)])[half]
        if np.isfinite(limits).all():
            sizes, covered = (chances >= limits[:, None]).sum(1), of_labels >= limits
            counts = np.bincount(rows.labels)
            by_class = (np.bincount(rows.labels, covered) / np.maximum(counts, 1))[
                counts >= _FEWEST_OF_CLASS
            ]
            found.append(
                {
                    "wanted": coverage,
                    "covered": covered.mean(),
                    "worst": by_class.min() if by_class.size else None,
                    "size": sizes.mean(),
                    "single": np.mean(sizes == 1),
                    "empty": np.mean(sizes == 0),
                }
            )
    return found


def _classes(rows: Predictions, chances: np.ndarray, names: list[str]) -> list[dict[str, Any]]:
    """Scores the classes that occur among the labels or the predictions."""
    labels, predicted = rows.labels, chances.argmax(1)
    if rows.columns is not None:  # a sigmoid that is off stands for no class
        labels, predicted = (np.where(x == 1, rows.columns, -1) for x in (labels, predicted))
    ids = np.setdiff1d(np.r_[labels, predicted], [-1]).tolist() or [0]
    scores = precision_recall_fscore_support(labels, predicted, labels=ids, zero_division=0)
    keys = "name", "precision", "recall", "f1", "support"
    columns = [names[k] for k in ids], *scores
    return [dict(zip(keys, values, strict=True)) for values in zip(*columns, strict=True)]


def _most_frequent(classes: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return sorted(classes, key=lambda each: -each["support"])[:_MOST_CLASSES]


def _mistakes(
    rows: Predictions, chances: np.ndarray, names: list[str], data: Batches, shown: Examples
) -> list[dict[str, Any]]:
    def named(row: int, label: int) -> str:
        if rows.columns is None:
            return names[label]
        return names[rows.columns[row]] if label else f"not {names[rows.columns[row]]}"

    wrong = np.flatnonzero(chances.argmax(1) != rows.labels)
    wrong = wrong[np.argsort(-chances[wrong].max(1), kind="stable")][:_MOST_MISTAKES]
    row_names = data.row_names(rows.examples[wrong]) or [None] * len(wrong)
    return [
        {
            "row": row_name,
            "example": shown.show(int(rows.examples[row]), rows.position_of(row)),
            "confidence": chances[row].max(),
            "label": named(row, rows.labels[row]),
            "predicted": named(row, int(chances[row].argmax())),
        }
        for row, row_name in zip(wrong.tolist(), row_names, strict=True)
    ]
