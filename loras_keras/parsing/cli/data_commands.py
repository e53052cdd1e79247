"""The commands that only read data. They start without TensorFlow."""

import gc
import json
from typing import Annotated

from typer import Option

from loras_keras.parsing.cli import summaries
from loras_keras.parsing.cli.options import (
    AsJson,
    Columns,
    Encoding,
    Format,
    SkipInvalid,
    Sources,
    reading,
)
from loras_keras.parsing.data import checking
from loras_keras.parsing.data.jsonl import to_json
from loras_keras.parsing.data.reading import collect, gather
from loras_keras.parsing.data.sampling import sample_per_label


def convert(
    data: Sources,
    format: Format = None,
    encoding: Encoding = None,
    columns: Columns = None,
    skip_invalid: SkipInvalid = False,
    spis: Annotated[
        int | None, Option(min=1, help="Keep a sample with so many rows per intent and slot.")
    ] = None,
    seed: Annotated[int, Option(help="Chooses that sample.")] = 0,
) -> None:
    """Print the data as JSON lines, one example a line."""
    examples = gather(data, **reading(format, encoding, columns, skip_invalid))
    for example in sample_per_label(examples, spis, seed) if spis else examples:
        print(to_json(example))


def check(
    data: Sources,
    format: Format = None,
    encoding: Encoding = None,
    columns: Columns = None,
    skip_invalid: SkipInvalid = False,
    as_json: AsJson = False,
) -> None:
    """Count the data, and find what would harm training.

    Lists duplicates, conflicting labels, labels that differ only in case, rare intents, rows
    shared between splits, and what is not used. Exits with 0 if the data can be read, else 2.
    """
    gc.disable()  # rows hold no cycles, and looking for some takes a quarter of the time
    report = checking.check(collect(data, **reading(format, encoding, columns, skip_invalid)))
    print(json.dumps(report) if as_json else summaries.of_check(report))
