"""Deals rows into the folds of a cross-validation."""

import random
import re
from collections.abc import Mapping, Sequence

from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.holdout import digest

NO_FOLD = -1
_PUNCTUATION = re.compile("[.,;:?!¿¡…。、？！]")


def deal_folds(
    examples: Sequence[Example], count: int, seed: int, earlier: Mapping[str, int] | None = None
) -> list[int]:
    """Returns each row's fold. Each intent is spread evenly, and `twin_keys` stay together.

    An utterance whose `digest` is in `earlier` keeps that fold.
    """
    digests, earlier = twin_keys(examples), earlier or {}
    own = [digest(row.utterance) for row in examples]
    folds = {key: earlier[x] for key, x in zip(digests, own, strict=True) if x in earlier}
    intents = {key: row.tree.name for key, row in zip(digests, examples, strict=True)}
    new = sorted(intents.keys() - folds.keys())
    random.Random(seed).shuffle(new)
    new.sort(key=intents.__getitem__)
    folds |= {key: place % count for place, key in enumerate(new)}
    return [earlier.get(x, folds[key]) for key, x in zip(digests, own, strict=True)]


def twin_keys(examples: Sequence[Example]) -> list[str]:
    """Returns the same `digest` for rows that differ only in case, spaces and punctuation."""
    twins = [digest(_PUNCTUATION.sub("", row.utterance) or row.utterance) for row in examples]
    keys = dict(sorted(zip(twins, (digest(row.utterance) for row in examples), strict=True)))
    return [keys[twin] for twin in twins]
