"""Measures a trained network on each cluster, for the table of correlations."""

import keras
import numpy as np

import loras_keras as lk
from pipelines.common.datasets import Rows, Splits, sample
from pipelines.common.params import Values


def logits_of(model: keras.Model, x: np.ndarray) -> np.ndarray:
    return np.concatenate([model.predict_on_batch(x[i : i + 500]) for i in range(0, len(x), 500)])


def by_cluster(
    model: keras.Model, smoother: lk.structural.StructuralSmoother, splits: Splits, settings: Values
) -> dict[str, list[float]]:
    """Returns each cluster's Bayes error, critical sample ratio, and test minus training error.

    It leaves out the clusters that lack test rows or searched training rows.
    """
    count = len(smoother.weights_)

    def errors(rows: Rows) -> np.ndarray:
        ids, wrong = smoother.predict(rows[0]), logits_of(model, rows[0]).argmax(1) != rows[1]
        return np.array([wrong[ids == c].mean() if c in ids else np.nan for c in range(count)])

    searched = sample(splits.train, settings["searched_rows"])[0]
    ratios = lk.structural.critical_sample_ratio(
        model,
        searched,
        settings["radius"],
        clusters=smoother.predict(searched),
        steps=settings["search_steps"],
        seed=0,
    )
    ratios = np.pad(ratios, (0, count - len(ratios)), constant_values=np.nan)
    columns = np.stack([smoother.bayes_errors_, ratios, errors(splits.test) - errors(splits.train)])
    columns = columns[:, np.isfinite(columns).all(0)].round(4).tolist()
    return dict(zip(("bayes_error", "critical", "gap"), columns, strict=True))
