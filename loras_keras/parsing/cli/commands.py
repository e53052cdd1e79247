"""The commands that make and run a parser."""

import dataclasses
import datetime
import itertools
import json
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import loras_keras as lk
from loras_keras.errors import InputError, MissingExtraError
from loras_keras.methods import METHODS
from loras_keras.parsing.cli.options import (
    AsJson,
    Assignments,
    Beam,
    Columns,
    Encoding,
    Format,
    Model,
    SkipInvalid,
    Sources,
    assigned,
    pair,
    reading,
)
from loras_keras.parsing.cli.startup import load_parser_code
from loras_keras.parsing.data.reading import gather
from loras_keras.parsing.settings import READING, make_settings, read_config

_LINES_AT_ONCE = 512
_TIMES = ["%Y-%m-%d", "%Y-%m-%dT%H:%M", "%Y-%m-%dT%H:%M:%S"]


def train(
    data: Sources,
    out: Annotated[Path, Option(help="The model folder to write.")] = Path("model"),
    smoothing: Annotated[
        str | None,
        Option(help=f"One of {', '.join(METHODS)}. The default is uniform, annealed."),
    ] = None,
    alpha: Annotated[float | None, Option(help="How much to smooth, in [0, 1).")] = None,
    backbone: Annotated[
        str | None,
        Option(
            help="auto (the default) chooses e5-small, compact, multilingual or bart-fast for the "
            "data. Any BERT, RoBERTa, XLM-R or BART model can be named too. tiny needs no download."
        ),
    ] = None,
    epochs: Annotated[int | None, Option(help="The default follows the size of the data.")] = None,
    seed: Annotated[int | None, Option(help="The same seed gives the same model.")] = None,
    init_from: Annotated[
        Path | None, Option(metavar="MODEL", help="Continue from this model, new labels or not.")
    ] = None,
    kinds: Annotated[
        list[str] | None,
        Option(
            "--kind",
            metavar="SLOT=KIND",
            help="Resolve a slot as number, amount, date, time, datetime, duration or text; "
            "repeatable. By default, its values decide.",
        ),
    ] = None,
    config: Annotated[Path | None, Option(help="A YAML file of settings.")] = None,
    assignments: Assignments = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the model in --out.")] = False,
    resume: Annotated[bool, Option("--resume", help="Go on with an interrupted run.")] = False,
    format: Format = None,
    encoding: Encoding = None,
    columns: Columns = None,
    skip_invalid: SkipInvalid = False,
) -> None:
    """Train a parser. Flags win over --set, and --set over --config."""
    flags = {
        "smoothing": smoothing,
        "alpha": alpha,
        "backbone": backbone,
        "epochs": epochs,
        "seed": seed,
        "init_from": init_from,
        **{key: x for key, x in reading(format, encoding, columns, skip_invalid).items() if x},
    }
    values = assigned(assignments)
    values |= {key: value for key, value in flags.items() if value is not None}
    if config:
        values = read_config(config, values.get("smoothing")) | values
    if kinds:
        declared = dict(pair(text, "--kind takes SLOT=KIND") for text in kinds)
        values["kinds"] = (make_settings(values).kinds or {}) | declared
    settings = make_settings(values)
    examples = gather(data, **settings.model_dump(include=READING))
    load_parser_code()
    lk.train(examples, out, overwrite=overwrite, resume=resume, **values)


def parse(
    model: Model,
    texts: Annotated[
        list[str] | None,
        Argument(metavar="[TEXT]...", help="Utterances. By default, the lines of standard input."),
    ] = None,
    as_json: AsJson = False,
    beam: Beam = None,
    now: Annotated[
        datetime.datetime | None,
        Option(
            formats=_TIMES,
            metavar="TIME",
            help="Resolve dates from this, such as 2030-01-31T09:00.",
        ),
    ] = None,
) -> None:
    """Print one line for each utterance: its tree, or with --json all that is known of it."""
    load_parser_code(model)
    parser = lk.Parser.load(model)
    numbers = itertools.count(1)
    for batch in [texts] if texts else _input_batches():
        for result, number in zip(parser.parse(batch, beam=beam, now=now), numbers, strict=False):
            fields = dataclasses.asdict(result)
            if result.error:
                print(f"utterance {number}: {result.error}", file=sys.stderr)
                fields["log_probability"] = None  # JSON has no -inf
            elif result.fallback and not as_json:
                print(f"utterance {number}: falls back; this is only a guess", file=sys.stderr)
            print(json.dumps(fields) if as_json else result.tree)
        sys.stdout.flush()


def serve(
    model: Model,
    host: Annotated[str, Option(help="The address to listen on; 0.0.0.0 is all.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free port.")] = 5005,
    token: Annotated[
        str | None, Option(envvar="LORAS_TOKEN", help="Answer only requests with this token.")
    ] = None,
    log_text: Annotated[
        bool, Option("--log-text", help="Put the messages into the request log.")
    ] = False,
    save_unsure: Annotated[
        Path | None,
        Option(metavar="FILE", help="Add the messages that it is unsure of to this .jsonl file."),
    ] = None,
) -> None:
    """Answer POST /model/parse over HTTP, in the form of Rasa's reply."""
    if not all(map(find_spec, ("starlette", "uvicorn", "prometheus_client"))):
        raise MissingExtraError(
            "the server needs the [serve] extra: in the repository, run pip install '.[serve]'"
        )
    if token is not None and not token.strip():
        raise InputError("the token is blank; give one, or leave --token out")
    load_parser_code(model)
    from loras_keras.parsing.serving.http import app, server

    server.serve(model, host, port, app.Options(token, log_text, save_unsure))


def export(
    model: Model,
    out: Annotated[
        Path, Option(help="The folder to write; SavedModels are numbered in it.")
    ] = Path("export"),
    format: Annotated[
        str, Option(help="savedmodel for TensorFlow Serving, or onnx for the light runtime.")
    ] = "savedmodel",
    bits: Annotated[
        int | None, Option(help="8 or 32, for onnx. The default is 8 if the check allows it.")
    ] = None,
) -> None:
    """Write a parser for serving, check it, and print its folder."""
    load_parser_code()
    print(lk.export(model, out, format=format, bits=bits))


def _input_batches() -> Iterator[list[str]]:
    """Bytes that are not UTF-8 pass through, and fail only their own row."""
    lines = (
        line.decode("utf-8-sig", "surrogateescape").rstrip("\r\n") for line in sys.stdin.buffer
    )
    while batch := list(itertools.islice(lines, 1 if sys.stdin.isatty() else _LINES_AT_ONCE)):
        yield batch
