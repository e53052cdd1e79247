"""Draws the paper's Figures 2 to 4 from the stored scores of each method's best seed."""

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from loras_keras.calibration import plot_reliability
from pipelines.common.grid import Scores
from pipelines.common.params import Values
from pipelines.common.reports import write_figure
from pipelines.loras_paper.study import Study, best_seed


def reliability(methods: dict[str, Scores]) -> Figure:
    figure = Figure(figsize=(3.4 * len(methods), 3.6), layout="constrained")
    axes = figure.subplots(1, len(methods), squeeze=False)[0]
    for ax, (method, scores) in zip(axes, methods.items(), strict=True):
        bins = [sums for sums in zip(*scores["step_bins"], strict=True) if sums[0]]
        confidences = [np.full(round(count), total / count) for count, total, _ in bins]
        correct = [np.arange(round(count)) < right for count, _, right in bins]
        plot_reliability(np.concatenate(confidences), np.concatenate(correct), ax=ax)
        ax.set_title(method)
    return figure


def noise_map(noise: Values) -> Figure:
    figure = Figure(figsize=(8, 7), layout="constrained")
    ax, names = figure.subplots(), noise["names"]
    image = ax.imshow(np.maximum(noise["millionths"], 1) / 1e6, cmap="Blues", norm=LogNorm())
    figure.colorbar(image, shrink=0.8, label=f"noise (uniform: {1 / noise['classes']:.1e})")
    ax.set_xticks(range(len(names)), names, rotation=90, size=8, parse_math=False)
    ax.set_yticks(range(len(names)), names, size=8, parse_math=False)
    ax.set(xlabel="class that gets the noise", ylabel="target, from low to high entropy")
    return figure


def main() -> None:
    study = Study()
    (folder := study.reports / "figures").mkdir(parents=True, exist_ok=True)
    systems: dict[str, dict[str, Scores]] = {}
    for (data, system, method), seeds in study.chosen().items():
        if seeds:
            systems.setdefault(f"{data}-{system}", {})[method] = best_seed(seeds)
    for name, methods in systems.items():
        write_figure(folder / f"{name}-reliability.png", reliability(methods))
        if "loras" in methods:
            write_figure(folder / f"{name}-noise.png", noise_map(methods["loras"]["noise"]))
