"""Scores one or several parsers on the same rows, and writes the page."""

import datetime
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from loras_keras.calibration.pages import parts
from loras_keras.errors import InputError
from loras_keras.parsing import storage
from loras_keras.parsing.card import Card
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.reading import Data
from loras_keras.parsing.evaluation.diff import Gate, Model
from loras_keras.parsing.evaluation.evaluate import by_label, overall
from loras_keras.parsing.evaluation.judging import (
    VERDICT_TITLES,
    Judged,
    Outcomes,
    judge,
    mistakes,
    outcomes,
)
from loras_keras.parsing.evaluation.label_scores import describe_mistake, intent_pairs
from loras_keras.parsing.evaluation.report.marks import marked
from loras_keras.parsing.evaluation.report.noise import noise
from loras_keras.parsing.evaluation.rows import Chosen, choose_rows, unseen, unseen_by_all
from loras_keras.parsing.parser import Parser
from loras_keras.utils import atomic
from loras_keras.utils.paths import local_path

_MOST_MISTAKES = 1000
_DIAGRAMS = {"tree_ece_calibrated": "Whole trees", "slot_ece": "Slots"}


@dataclass(frozen=True)
class _Section:
    """What the page shows of one model."""

    name: str
    card: Card
    judged: list[Judged]
    mistakes: list[Judged]
    outcomes: dict[str, Outcomes]
    unseen: list[Example]  # the scored rows that it has not trained on
    scores: dict[str, Any]
    reliability: str
    confusion: parts.Matrix
    noise: parts.Matrix | None


def report(
    models: Model | Sequence[Model],
    out: str | os.PathLike[str],
    data: Data | None = None,
    split: str | None = None,
    *,
    format: str | None = None,
    encoding: str | None = None,
    columns: Mapping[str, str] | None = None,
    skip_invalid: bool = False,
) -> Path:
    """Writes `out/index.html`, one page that needs no other file.

    Args:
        models: A parser or a model folder, or a list of them to show side by side. Of two, the
            first is taken for the old one, and the page shows what the second has changed.
        out: A folder. An earlier report in it is replaced.
        data: What `lk.train` takes. The default is the rows saved with the first model.
        split: As in `lk.evaluate`.
        format, encoding, columns, skip_invalid: As in `lk.data.read`.

    Returns:
        The path of the page.

    Example:

    >>> lk.report("model", "report").as_posix()
    'report/index.html'
    """
    models = [models] if isinstance(models, Parser | str | os.PathLike) else list(models)
    if not models:
        raise InputError("name at least one model for the report")
    folders = [
        model.folder if isinstance(model, Parser) else local_path(model).resolve()
        for model in models
    ]
    for folder in filter(None, folders):
        storage.read_card(folder)
    path = _destination(local_path(out))
    reading: dict[str, Any] = {"format": format, "encoding": encoding, "columns": columns}
    parsers = [model if isinstance(model, Parser) else Parser.load(model) for model in models]
    chosen = choose_rows(parsers[0], data, split, skip_invalid=skip_invalid, **reading)
    if chosen.cross_validated:
        chosen = unseen_by_all(parsers[1:], chosen)
    pairs = zip(short_names(folders), parsers, strict=True)
    now = datetime.datetime.now()
    sections = [_section(name, parser, chosen, now) for name, parser in pairs]
    atomic.write_text(path, _render(sections, chosen))
    return path


def short_names(folders: Sequence[Path | None]) -> list[str]:
    """Leaves out what the paths share at either end: `runs/a/model` and `runs/b/model` are a, b."""
    paths = [folder.parts if folder else ("model",) for folder in folders]
    for end, rest in (0, slice(1, None)), (-1, slice(-1)):
        while min(map(len, paths)) > 1 and len({path[end] for path in paths}) == 1:
            paths = [path[rest] for path in paths]
    names = ["/".join(path) for path in paths]
    return [f"{name} ({i})" if names.count(name) > 1 else name for i, name in enumerate(names, 1)]


def _destination(folder: Path) -> Path:
    path = folder / "index.html"
    if folder.is_file() or folder.suffix.lower() == ".html":
        raise InputError(f"{folder}: name a folder, in which the report will be index.html")
    if any((each / storage.CARD).exists() for each in (folder, *folder.resolve().parents)):
        raise InputError(f"{folder} is in a model; name a folder for the report outside it")
    return parts.check_destination(path)


def _section(name: str, parser: Parser, chosen: Chosen, now: datetime.datetime) -> _Section:
    judged = judge(parser, chosen.rows, None, chosen.cross_validated, now)
    embeddings = storage.read_label_embeddings(parser.folder) if parser.folder else None
    # All but the bracket, or O. Only a model with learned noise needs its Keras network for this.
    labels = [] if embeddings is None else parser.network.noise_classes().labels[1:]
    settings = parser.card.settings
    dropout = settings.label_dropout if settings.smoothing == "loras" else 0
    by_error = outcomes(judged)
    return _Section(
        name=name,
        card=parser.card,
        judged=judged,
        mistakes=mistakes(judged),
        outcomes=by_error,
        unseen=unseen(parser, chosen.rows, chosen.cross_validated),
        scores=overall(judged) | by_label(judged),
        reliability=parts.reliability(
            {title: by_error[key] for key, title in _DIAGRAMS.items() if by_error[key].correct}
        ),
        confusion=parts.confusion(intent_pairs(judged)),
        noise=None if embeddings is None else noise(embeddings, labels, chosen.rows, dropout),
    )


def _gate(old: _Section, new: _Section) -> Gate:
    new_to_old = {row.utterance for row in old.unseen}
    new_to_both = [row for row in new.unseen if row.utterance in new_to_old]
    return Gate.of(old.judged, new.judged, new_to_both, new.card.rules.intents)


def _render(sections: Sequence[_Section], chosen: Chosen) -> str:
    curves = {s.name: s.outcomes["tree_ece_calibrated"] for s in sections}
    return parts.render(
        __package__,
        "page.html",
        models=sections,
        chosen=chosen,
        gate=_gate(*sections) if len(sections) == 2 else None,
        verdicts=VERDICT_TITLES,
        risk_coverage=parts.risk_coverage(curves),
        most_mistakes=_MOST_MISTAKES,
        describe=describe_mistake,
        marked=marked,
    )
