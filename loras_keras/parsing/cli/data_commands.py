"""The commands about data. Only `check --labels` loads TensorFlow."""

import gc
import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from loras_keras.errors import InputError, printable
from loras_keras.parsing.cli import findings
from loras_keras.parsing.cli.options import (
    AsJson,
    Assignments,
    Columns,
    Encoding,
    Format,
    SkipInvalid,
    Sources,
    assigned,
    reading,
)
from loras_keras.parsing.cli.startup import load_parser_code
from loras_keras.parsing.data import checking
from loras_keras.parsing.data.collector import listing
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.jsonl import to_json
from loras_keras.parsing.data.lexicon import merged
from loras_keras.parsing.data.reading import collect, gather
from loras_keras.parsing.data.sampling import sample_per_label

logger = logging.getLogger(__name__)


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
    if cut := [f"{slot['what']} ({slot['origin']})" for slot in checking.cut_words(examples)]:
        logger.warning(listing("These slots cut a word, so their offsets may be wrong:", cut))
    _warn_of_lexicon(examples)


def check(
    data: Sources,
    format: Format = None,
    encoding: Encoding = None,
    columns: Columns = None,
    skip_invalid: SkipInvalid = False,
    as_json: AsJson = False,
    strict: Annotated[
        bool, Option("--strict", help="Exit with 1 if a finding harms training or the scores.")
    ] = False,
    labels: Annotated[
        bool,
        Option("--labels", help="Also train a model, to find intents that are probably wrong."),
    ] = False,
    out: Annotated[
        Path | None, Option(help="With --labels: write all rows to this .xlsx, .csv or .tsv file.")
    ] = None,
    assignments: Assignments = None,
) -> None:
    """Count the data, and find what would harm training.

    Lists duplicates, conflicting labels, labels that differ only in case, rare intents, rows
    shared between splits, and what is not used. Exits with 2 if the data cannot be read,
    and else with 0, unless --strict finds harm.
    """
    if (out or assignments) and not labels:
        raise InputError("--out and --set are for --labels")
    gc.disable()  # rows hold no cycles, and looking for some takes a quarter of the time
    collector = collect(data, **reading(format, encoding, columns, skip_invalid))
    report = checking.check(collector, data)
    gc.enable()
    if labels:
        report["suspect_labels"] = _suspect_labels(collector.examples, out, assigned(assignments))
    print(json.dumps(report) if as_json else findings.of_check(report))
    if strict and (harmful := findings.harmful(report)):
        logger.warning(f"The data fails --strict on: {', '.join(harmful)}")
        raise Exit(1)


def _suspect_labels(
    examples: Sequence[Example], out: Path | None, settings: dict[str, Any]
) -> list[dict[str, Any]]:
    load_parser_code()
    from loras_keras.parsing.training import label_check

    path = out and label_check.check_destination(out)
    suspects = label_check.find_suspects(examples, **settings)
    if path:
        label_check.write_rows(examples, suspects, path)
        logger.info(f"Wrote {path}, with the suspects first. Correct it, and train on it.")
        _warn_of_lexicon(examples)
    return [
        {
            "utterance": (row := examples[suspect.index]).utterance,
            "intent": row.tree.name,
            "suggested": suspect.suggested,
            "confidence": suspect.confidence,
            "origin": row.origin,
        }
        for suspect in suspects
    ]


def _warn_of_lexicon(examples: Sequence[Example]) -> None:
    lexicon = merged(row.lexicon for row in examples)
    if lexicon.synonyms or lexicon.values or lexicon.patterns:
        logger.warning(
            "Rows cannot hold the data's synonyms, lookup tables and patterns. To keep those, "
            "put them in a file without examples, and train on that too."
        )
    if lexicon.kinds:
        options = (f"--kind {slot}={kind}" for slot, kind in sorted(lexicon.kinds.items()))
        logger.warning(printable(f"Rows cannot hold the slots' kinds: {' '.join(options)}"))
    if lexicon.language:
        logger.warning(
            printable(f"Rows cannot hold the language: --set language={lexicon.language}")
        )
    if lexicon.timezone:
        logger.warning(f"Rows cannot hold the time zone: serve with TZ={lexicon.timezone}")
    if lexicon.retrieval_intents:
        name = printable(lexicon.retrieval_intents[0])
        logger.warning(
            f"Rows cannot mark {name} as a retrieval intent, so a model trained on them is served "
            "without `response_selector`. To keep that, train on Rasa's files."
        )
