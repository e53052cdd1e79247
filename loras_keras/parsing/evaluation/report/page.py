"""Scores one or several parsers on the same rows, and writes the page."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2

from loras_keras.errors import InputError
from loras_keras.parsing import storage
from loras_keras.parsing.card import Card
from loras_keras.parsing.data.reading import Data
from loras_keras.parsing.evaluation.evaluate import by_label, overall
from loras_keras.parsing.evaluation.judging import Judged, Outcomes, judge, mistakes, outcomes
from loras_keras.parsing.evaluation.label_scores import describe_mistake, intent_pairs
from loras_keras.parsing.evaluation.report import figures, matrices
from loras_keras.parsing.evaluation.report.marks import marked
from loras_keras.parsing.evaluation.rows import Chosen, choose_rows, unseen
from loras_keras.parsing.parser import Parser, model_of
from loras_keras.utils import atomic
from loras_keras.utils.paths import local_path

Model = Parser | str | os.PathLike[str]

_MOST_MISTAKES = 1000
_MARK = '<meta name="generator" content="loras_keras">'


@dataclass(frozen=True)
class _Section:
    """What the page shows of one model."""

    name: str
    card: Card
    mistakes: list[Judged]
    outcomes: dict[str, Outcomes]
    trained_on: int  # how many of the scored utterances
    scores: dict[str, Any]
    reliability: str
    confusion: matrices.Matrix
    noise: matrices.Matrix | None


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
        models: A parser or a model folder, or a list of them to show side by side.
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
        model_of(model).folder if isinstance(model, Parser) else local_path(model).resolve()
        for model in models
    ]
    for folder in filter(None, folders):
        storage.read_card(folder)
    path = _destination(local_path(out))
    reading: dict[str, Any] = {"format": format, "encoding": encoding, "columns": columns}
    chosen, sections = None, []
    for model, name in zip(models, short_names(folders), strict=True):
        parser = model if isinstance(model, Parser) else Parser.load(model)
        chosen = chosen or choose_rows(parser, data, split, skip_invalid=skip_invalid, **reading)
        sections.append(_section(name, parser, chosen))
    assert chosen is not None
    atomic.write_text(path, _render(sections, chosen))
    return path


def short_names(folders: Sequence[Path | None]) -> list[str]:
    """Leaves out what the paths share at either end: `runs/a/model` and `runs/b/model` are a, b."""
    parts = [folder.parts if folder else ("model",) for folder in folders]
    for end, rest in (0, slice(1, None)), (-1, slice(-1)):
        while min(map(len, parts)) > 1 and len({path[end] for path in parts}) == 1:
            parts = [path[rest] for path in parts]
    names = ["/".join(path) for path in parts]
    return [f"{name} ({i})" if names.count(name) > 1 else name for i, name in enumerate(names, 1)]


def _destination(folder: Path) -> Path:
    path = folder / "index.html"
    if folder.is_file() or folder.suffix.lower() == ".html":
        raise InputError(f"{folder}: name a folder, in which the report will be index.html")
    if any((each / storage.CARD).exists() for each in (folder, *folder.resolve().parents)):
        raise InputError(f"{folder} is in a model; name a folder for the report outside it")
    if path.exists() and _MARK.encode() not in path.read_bytes():
        raise InputError(f"{path} exists and is not a report; name another folder")
    return path


def _section(name: str, parser: Parser, chosen: Chosen) -> _Section:
    judged, model = judge(parser, chosen.rows, None, chosen.cross_validated), model_of(parser)
    embeddings = storage.read_label_embeddings(model.folder) if model.folder else None
    labels = model.network.noise_classes().labels[1:]  # all but the bracket, or O
    by_error = outcomes(judged)
    return _Section(
        name=name,
        card=model.card,
        mistakes=mistakes(judged),
        outcomes=by_error,
        trained_on=len(chosen.rows) - len(unseen(parser, chosen.rows, chosen.cross_validated)),
        scores=overall(judged, parser.threshold) | by_label(judged),
        reliability=figures.reliability(by_error),
        confusion=matrices.confusion(intent_pairs(judged)),
        noise=None if embeddings is None else matrices.noise(embeddings, labels, chosen.rows),
    )


def _render(sections: Sequence[_Section], chosen: Chosen) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = lambda x: "–" if x is None else f"{x:.1%}"
    curves = {s.name: s.outcomes["tree_ece_calibrated"] for s in sections}
    return environment.get_template("page.html").render(
        models=sections,
        chosen=chosen,
        risk_coverage=figures.risk_coverage(curves),
        most_mistakes=_MOST_MISTAKES,
        describe=describe_mistake,
        marked=marked,
    )
