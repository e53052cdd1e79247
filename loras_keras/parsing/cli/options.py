"""The arguments that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from loras_keras.errors import InputError
from loras_keras.parsing.data.datasets.named import NAMES

_DATA_HELP = f"A file, a folder or a data set ({NAMES})."

Sources = Annotated[list[str], Argument(metavar="DATA...", help=_DATA_HELP)]
OtherData = Annotated[
    list[str] | None,
    Argument(metavar="[DATA]...", help=f"{_DATA_HELP} By default, the rows saved with the model."),
]
Model = Annotated[
    Path, Argument(metavar="MODEL", help="A folder that `loras train` wrote, or an ONNX export.")
]
Format = Annotated[str | None, Option(help="The files' format, where it is not recognised.")]
Encoding = Annotated[str | None, Option(help="The files' text encoding, if not UTF-8.")]
Columns = Annotated[
    list[str] | None,
    Option("--column", metavar="ROLE=NAME", help="Such as utterance=Question; repeatable."),
]
SkipInvalid = Annotated[
    bool, Option("--skip-invalid", help="Count and leave out the rows that cannot be read.")
]
Split = Annotated[str | None, Option(help="train, valid or test.")]
Beam = Annotated[int | None, Option(min=1, help="The width of the beam; 1 is greedy.")]
Assignments = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any setting; repeatable.")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]


def reading(
    format: str | None, encoding: str | None, columns: list[str] | None, skip_invalid: bool
) -> dict[str, Any]:
    """Returns the flags that say how to read data as the arguments of `lk.data.read`."""
    named = dict(pair(text, "--column takes ROLE=NAME") for text in columns or [])
    return {
        "format": format,
        "encoding": encoding,
        "columns": named or None,
        "skip_invalid": skip_invalid,
    }


def assigned(assignments: list[str] | None) -> dict[str, Any]:
    pairs = (pair(text, "--set takes KEY=VALUE") for text in assignments or [])
    return {key.replace("-", "_"): None if value == "null" else value for key, value in pairs}


def pair(text: str, expected: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"{expected}, got {text!r}")
    return key.strip(), value.strip()
