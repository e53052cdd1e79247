"""The commands that judge a trained parser on labelled rows."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import loras_keras as lk
from loras_keras.errors import InputError
from loras_keras.parsing.cli import summaries
from loras_keras.parsing.cli.options import (
    AsJson,
    Assignments,
    Beam,
    Columns,
    Encoding,
    Format,
    Model,
    OtherData,
    SkipInvalid,
    Sources,
    Split,
    assigned,
    reading,
)
from loras_keras.parsing.cli.startup import load_parser_code


def evaluate(
    model: Annotated[
        str,
        Argument(metavar="MODEL", help="A folder that `loras train` wrote. --folds takes none."),
    ],
    data: OtherData = None,
    split: Split = None,
    as_json: AsJson = False,
    errors: Annotated[
        Path | None, Option(help="Write the mistakes to this .xlsx, .csv or .tsv file.")
    ] = None,
    beam: Beam = None,
    folds: Annotated[
        int | None, Option(min=2, help="Cross-validate: train so many times on the given data.")
    ] = None,
    fail_under: Annotated[
        float | None,
        Option(help="Exit with 1 if a smaller share, such as 0.9, is answered rightly."),
    ] = None,
    assignments: Assignments = None,
    format: Format = None,
    encoding: Encoding = None,
    columns: Columns = None,
    skip_invalid: SkipInvalid = False,
) -> None:
    """Score a parser on the test rows, or without any, on the validation rows."""
    options = reading(format, encoding, columns, skip_invalid)
    if folds and (split or Path(model, "parser.json").exists()):
        raise InputError("--folds trains its own models on all but the test rows; name only data")
    if fail_under is not None and not 0 <= fail_under <= 1:
        raise InputError(f"--fail-under takes a fraction, such as 0.9, got {fail_under:g}")
    if assignments and not folds:
        raise InputError("--set is for the trainings of --folds")
    load_parser_code(None if folds else Path(model))
    if folds:
        flags = {key: value for key, value in (options | {"beam": beam}).items() if value}
        settings = assigned(assignments) | flags
        scores = lk.cross_validate([model, *(data or [])], folds, errors=errors, **settings)
    else:
        parser = lk.Parser.load(model)
        scores = lk.evaluate(parser, data, split, beam=beam, errors=errors, **options)
    print(json.dumps(scores) if as_json else "\n".join(summaries.of_scores(scores)))
    if fail_under is not None and (cause := _shortfall(scores, fail_under)):
        print(f"Failed: {cause}.", file=sys.stderr)
        raise Exit(1)


def _shortfall(scores: dict[str, Any], least: float) -> str | None:
    """The rows that the model trained on must not carry it over the bar."""
    if (right := scores["answered_rightly"]) < least:
        return f"{right:.2%} answered rightly is under {least:.2%}"
    if not (unseen := scores.get("unseen")):
        return None
    if not unseen["rows"]:
        return "the model trained on each of these rows"
    if (right := unseen["answered_rightly"]) < least:
        return f"{right:.2%} answered rightly of the rows not trained on is under {least:.2%}"
    return None


def diff(
    old: Annotated[Path, Argument(metavar="OLD", help="The model in use.")],
    new: Annotated[Path, Argument(metavar="NEW", help="The model that would replace it.")],
    data: Sources,
    split: Split = None,
    accept_values: Annotated[
        bool, Option("--accept-values", help="Do not fail on values that resolve differently.")
    ] = False,
    as_json: AsJson = False,
    format: Format = None,
    encoding: Encoding = None,
    columns: Columns = None,
    skip_invalid: SkipInvalid = False,
) -> None:
    """List what a new model fixed and broke. Exits with 1 if it is clearly worse."""
    options = reading(format, encoding, columns, skip_invalid)
    load_parser_code()
    result = lk.diff(old, new, data, split, accept_values=accept_values, **options)
    print(json.dumps(result) if as_json else "\n".join(summaries.of_diff(result, accept_values)))
    if result["outcome"] == "worse":
        raise Exit(1)


def threshold(
    model: Model,
    data: OtherData = None,
    precision: Annotated[
        float, Option(help="The share of the answers that must be right; 0 removes the threshold.")
    ] = 0.95,
    level: Annotated[
        float, Option(help="How sure to be that new messages will have that precision.")
    ] = 0.9,
    value: Annotated[
        float | None, Option(help="Store this threshold, whatever its precision.")
    ] = None,
    intent_only: Annotated[
        bool, Option("--intent-only", help="Judge by the intent alone, and not by the slots.")
    ] = False,
    out_of_scope: Annotated[
        Path | None, Option(help="A file of utterances that must not be answered.")
    ] = None,
    split: Split = None,
    as_json: AsJson = False,
    format: Format = None,
    encoding: Encoding = None,
    columns: Columns = None,
    skip_invalid: SkipInvalid = False,
) -> None:
    """Choose, on validation rows, the confidence under which a parse is a fallback; store it."""
    options = reading(format, encoding, columns, skip_invalid)
    load_parser_code()
    result = lk.choose_threshold(
        lk.Parser.load(model),
        data,
        split,
        precision=precision,
        level=level,
        value=value,
        intent_only=intent_only,
        out_of_scope=out_of_scope,
        **options,
    )
    print(json.dumps(result) if as_json else "\n".join(summaries.of_threshold(result)))


def report(
    models: Annotated[
        list[Path], Argument(metavar="MODEL...", help="Folders that `loras train` wrote.")
    ],
    out: Annotated[Path, Option(help="The folder for index.html.")] = Path("report"),
    data: Annotated[
        list[str] | None,
        Option(help="What to score, if not the rows saved with the first model; repeatable."),
    ] = None,
    split: Split = None,
    format: Format = None,
    encoding: Encoding = None,
    columns: Columns = None,
    skip_invalid: SkipInvalid = False,
) -> None:
    """Write one HTML page of scores, plots and mistakes, and print its path."""
    options = reading(format, encoding, columns, skip_invalid)
    load_parser_code()
    print(lk.report(models, out, data, split, **options))
