"""Deals rows into the folds of a cross-validation."""

import random
from collections.abc import Mapping, Sequence

from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.holdout import digest

NO_FOLD = -1


def deal_folds(
    examples: Sequence[Example], count: int, seed: int, earlier: Mapping[str, int] | None = None
) -> list[int]:
    """Returns each row's fold. Each intent is spread evenly, and equal utterances stay together.

    An utterance whose `digest` is in `earlier` keeps that fold.
    """
    digests = [digest(row.utterance) for row in examples]
    folds = dict(earlier or {})
    intents = {key: row.tree.name for key, row in zip(digests, examples, strict=True)}
    new = sorted(intents.keys() - folds.keys())
    random.Random(seed).shuffle(new)
    new.sort(key=intents.__getitem__)
    folds |= {key: place % count for place, key in enumerate(new)}
    return [folds[key] for key in digests]
