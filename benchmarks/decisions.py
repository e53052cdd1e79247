"""Whether conformal sets and `precision_threshold` keep their promises. Prints Markdown.

A small classifier of scikit-learn's digits gives probabilities for 1,600 rows that it has not seen.
Each random split sets the limits on half of them, and checks the other half. MAPIE takes part if it
is installed.
"""

import importlib.util
import os
from collections import defaultdict

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import keras
import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

import loras_keras as lk
from loras_keras.utils.tables import markdown_table

SPLITS, COVERAGE, PRECISION, LEVEL = 100, 0.9, 0.95, 0.9
_TRAINING_ROWS = 197


def main() -> None:
    x, y = load_digits(return_X_y=True)
    fitted = LogisticRegression(C=1e-3).fit(x[:_TRAINING_ROWS], y[:_TRAINING_ROWS])
    x, y = x[_TRAINING_ROWS:], y[_TRAINING_ROWS:]
    chances = fitted.predict_proba(x).astype("float32")
    model = keras.Sequential([keras.Input((10,)), keras.layers.Identity()])
    confidences, correct = chances.max(1), chances.argmax(1) == y
    results, thresholds = defaultdict(list), []
    for seed in range(SPLITS):
        seen, new = np.split(np.random.default_rng(seed).permutation(len(y)), 2)
        sets = {}
        for name, by_class in ("conformal", False), ("conformal by class", True):
            rows = chances[seen], y[seen]
            made = lk.calibration.conformal(model, rows, COVERAGE, by_class, batch_size=len(y))
            sets[name] = keras.ops.convert_to_numpy(made(chances[new]))
        if importlib.util.find_spec("mapie"):
            from mapie.classification import SplitConformalClassifier

            peer = SplitConformalClassifier(fitted, COVERAGE).conformalize(x[seen], y[seen])
            sets["MAPIE (LAC)"] = peer.predict_set(x[new])[1][..., 0]
        for name, held in sets.items():
            results[name].append((100 * held[range(len(new)), y[new]].mean(), held.sum(1).mean()))
        found = lk.calibration.precision_threshold(
            confidences[seen], correct[seen], PRECISION, LEVEL
        )
        accepted = correct[new][confidences[new] >= found]
        thresholds.append((accepted.sum() >= PRECISION * len(accepted), len(accepted) / len(new)))
    table = []
    for name, pairs in results.items():
        coverages, sizes = np.transpose(pairs)
        error = coverages.std(ddof=1) / np.sqrt(SPLITS)
        table.append([name, f"{coverages.mean():.2f}", f"{error:.2f}", f"{sizes.mean():.3f}"])
    print(markdown_table(["sets", "mean coverage", "its standard error", "mean size"], table))
    kept, share = np.mean(thresholds, 0)
    print(
        f"\nThe precision held on {kept:.0%} of the splits, with {share:.0%} of the rows accepted."
    )


if __name__ == "__main__":
    main()
