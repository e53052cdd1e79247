"""Scores a way of training on data that is too small to spare a test split."""

import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from loras_keras.errors import InputError
from loras_keras.parsing.data.folds import deal_folds
from loras_keras.parsing.data.reading import Data, gather
from loras_keras.parsing.evaluation import error_file
from loras_keras.parsing.evaluation.evaluate import by_label, overall
from loras_keras.parsing.evaluation.judging import judge
from loras_keras.parsing.settings import READING, make_settings
from loras_keras.parsing.training.train import train

logger = logging.getLogger(__name__)


def cross_validate(
    data: Data, folds: int = 5, *, errors: str | os.PathLike[str] | None = None, **settings: Any
) -> dict[str, Any]:
    """Trains a parser without each fold in turn, and scores it on that fold. No model is kept.

    Test rows are left out. Each intent is spread evenly over the folds, and equal utterances share
    a fold.

    Args:
        data: What `lk.train` takes.
        folds: The number of folds, and so of trainings.
        errors: As in `lk.evaluate`.
        **settings: As in `lk.train`.

    Returns:
        What `lk.evaluate` returns, for the rows of all folds together.

    Example:

    >>> rows = lk.data.read("demo", "train")[:20]
    >>> lk.cross_validate(rows, 2, backbone="tiny", epochs=1)["rows"]
    20
    """
    chosen = make_settings(settings)
    if chosen.init_from:
        raise InputError("cross-validation cannot use init_from, whose model may know the rows")
    path = None if errors is None else error_file.check_destination(errors)
    examples = gather(data, **chosen.model_dump(include=READING))
    rows = [replace(row, split=None) for row in examples if row.split != "test"]
    dealt = deal_folds(rows, max(folds, 1), chosen.seed)
    if folds < 2 or len(set(dealt)) < folds:
        raise InputError(
            f"cross-validation needs 2 or more folds, and a different utterance outside the test "
            f"split for each; got {folds} folds and {len(rows)} rows"
        )
    judged = []
    for fold in range(folds):
        logger.info(f"Fold {fold + 1} of {folds}")
        with tempfile.TemporaryDirectory() as scratch, quiet():
            others = [row for row, own in zip(rows, dealt, strict=True) if own != fold]
            parser = train(others, Path(scratch, "model"), **settings)
            judged += judge(parser, [r for r, own in zip(rows, dealt, strict=True) if own == fold])
    if path:
        error_file.write_errors(judged, path)
    test_rows = len(examples) - len(rows)
    left_out = f", without the {test_rows} test rows" if test_rows else ""
    return {
        "scored": f"cross-validation in {folds} folds{left_out}",
        "split": None,
        "rows": len(judged),
        **overall(judged),
        **by_label(judged),
    }


@contextmanager
def quiet() -> Iterator[None]:
    """A training's own scores would be taken for those of the fold."""
    training = logging.getLogger(__package__)
    level = training.level
    training.setLevel(logging.WARNING)
    try:
        yield
    finally:
        training.setLevel(level)
