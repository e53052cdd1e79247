"""Lets a fine-tuned network train on all of its rows, and still be calibrated on unseen ones.

The run has two stages. The first leaves out some rows, which calibrate the model as it is at the
end of that stage. Then they rejoin the others.
"""

import math
import random
from collections.abc import Container, Sequence

from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.folds import NO_FOLD, deal_folds, twin_keys
from loras_keras.parsing.data.holdout import digest
from loras_keras.parsing.networks.parser_network import Target
from loras_keras.parsing.settings import Settings

LATE = 99  # the fold of the rows that rejoin, which is no ensemble's; all others have none


def early_epochs(settings: Settings) -> int:
    """Returns the epochs of the first stage, which is the whole run unless rows rejoin."""
    epochs = settings.epochs or 1
    return math.ceil(epochs / 3) if settings.rejoin else epochs


def choose_late_rows(
    training: Sequence[Example], settings: Settings, trained_on: Container[str]
) -> list[int]:
    """Returns each row's fold. The late rows are spread evenly over the intents.

    A row that an earlier model has trained on is never late, and at least one row is early.
    """
    assert settings.holdout is not None
    keys = twin_keys(training)
    rows = dict(zip(keys, training, strict=True))
    for key, row in zip(keys, training, strict=True):
        if digest(row.utterance) in trained_on:
            rows.pop(key, None)
    places = deal_folds([*rows.values()], len(rows), settings.seed)  # in the order of the intents
    count = min(max(round(settings.holdout * len(rows)), 1), len(rows), len(set(keys)) - 1)
    chosen = {int((i + 0.5) * len(rows) / count) for i in range(count)}
    late = {key for key, place in zip(rows, places, strict=True) if place in chosen}
    return [LATE if key in late else NO_FOLD for key in keys]


def rows_of_epoch(targets: Sequence[Target], settings: Settings, epoch: int) -> list[int]:
    """Others take the places of the late rows at first, so that every epoch has the same steps."""
    others = [i for i, target in enumerate(targets) if target["fold"] != LATE]
    if not (settings.rejoin and others) or epoch >= early_epochs(settings):
        return list(range(len(targets)))
    random.Random(f"{settings.seed} {epoch}").shuffle(others)
    return [others[i % len(others)] for i in range(len(targets))]
