"""Lists the runs of a study, and tunes a setting among them."""

import itertools
from collections.abc import Callable, Iterable
from typing import Any

from loras_keras.comparison.compare import best_trial

# The values that tell a run from the others of its study, such as its method, α and seed.
Run = dict[str, Any]
# The values of a finished run, together with what was measured.
Scores = dict[str, Any]
ScoresOf = Callable[[Run], Scores]


def combinations(**axes: Iterable[Any]) -> list[Run]:
    """Returns a run for each combination of the values. The last axis varies fastest."""
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def grouped(runs: Iterable[Run], *keys: str) -> dict[tuple[Any, ...], list[Run]]:
    """Groups the runs by their values for `keys`, in the order in which those first appear."""
    groups: dict[tuple[Any, ...], list[Run]] = {}
    for run in runs:
        groups.setdefault(tuple(run[key] for key in keys), []).append(run)
    return groups


def tuned(scores_of: ScoresOf, run: Run, setting: str, values: Iterable[Any]) -> Run:
    """Returns `run` with the value of `setting` that validates best with the first seed."""
    trials = [scores_of(run | {setting: value, "seed": 0}) for value in values]
    return run | {setting: best_trial(trials)[setting]}


def each_seed(scores_of: ScoresOf, run: Run, seeds: int) -> list[Scores]:
    return [scores_of(run | {"seed": seed}) for seed in range(seeds)]
