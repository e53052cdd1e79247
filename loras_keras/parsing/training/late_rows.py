"""Lets a fine-tuned network train on all of its rows, and still be calibrated on unseen ones.

The run has two stages. The first leaves out some rows, which calibrate the model as it is at the
end of that stage. Then they rejoin the others.
"""

import math
import random
from collections.abc import Container, Sequence

from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.folds import NO_FOLD, deal_folds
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
    keys = [digest(row.utterance) for row in training]
    new = [row for row, key in zip(training, keys, strict=True) if key not in trained_on]
    places = deal_folds(new, len(new), settings.seed)  # each utterance's place, by its intent
    distinct = len(set(places))
    count = min(max(round(settings.holdout * distinct), 1), distinct, len(set(keys)) - 1)
    chosen = {int((i + 0.5) * distinct / count) for i in range(count)}
    late = {digest(row.utterance) for row, i in zip(new, places, strict=True) if i in chosen}
    return [LATE if key in late else NO_FOLD for key in keys]


def rows_of_epoch(targets: Sequence[Target], settings: Settings, epoch: int) -> list[int]:
    """Others take the places of the late rows at first, so that every epoch has the same steps."""
    others = [i for i, target in enumerate(targets) if target["fold"] != LATE]
    if not (settings.rejoin and others) or epoch >= early_epochs(settings):
        return list(range(len(targets)))
    random.Random(f"{settings.seed} {epoch}").shuffle(others)
    return [others[i % len(others)] for i in range(len(targets))]
