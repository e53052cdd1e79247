"""Structural smoothing finds the regions of the data in which the classes overlap.

Fits a smoother on the Wisconsin breast cancer table, checks that the rows which it smooths most
are those that a classifier gets wrong, and draws the clusters in clusters.png.
"""

import argparse

from matplotlib import pyplot
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import loras_keras as lk


def main(seed: int = 0) -> None:
    x, y = load_breast_cancer(return_X_y=True)
    smoother = lk.structural.StructuralSmoother(clusters=10, seed=seed, verbose=False).fit(x, y)
    print(smoother.report(names=["malignant", "benign"]))

    classifier = make_pipeline(StandardScaler(), LogisticRegression())
    wrong = cross_val_predict(classifier, x, y) != y
    smoothed_more = smoother.sample_alphas(x) > smoother.alpha
    print("\nThe cross-validated error of logistic regression:")
    for side, rows in ("above", smoothed_more), ("below", ~smoothed_more):
        print(f"  {wrong[rows].mean():.1%} on the {rows.sum()} rows whose α is {side} the mean")

    smoother.plot()
    pyplot.savefig("clusters.png")


if __name__ == "__main__":
    command = argparse.ArgumentParser(description=__doc__)
    command.add_argument("--seed", type=int, default=0)
    main(command.parse_args().seed)
