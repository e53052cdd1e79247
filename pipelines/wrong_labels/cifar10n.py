"""Turns CIFAR-10N's file of crowd labels into the table that `features.py` reads."""

import csv
from collections import Counter
from pathlib import Path

import numpy as np

_CLASSES = "airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"
_KEYS = {
    "clean": "clean_label",
    "majority": "aggre_label",
    "one_person": "random_label1",
    "worst": "worse_label",
}


def main(source: str, destination: str) -> None:
    """The JPEG archive numbers the images of each class in CIFAR-10's own order."""
    import torch

    labels = torch.load(source, weights_only=False)  # it holds NumPy arrays
    seen: Counter[int] = Counter()
    with Path(destination).open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["file", *_KEYS])
        for row in np.transpose([labels[key] for key in _KEYS.values()]).tolist():
            table.writerow([f"train/{_CLASSES[row[0]]}/{seen[row[0]]:04d}.jpg", *row])
            seen[row[0]] += 1
