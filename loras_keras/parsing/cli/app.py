"""Starts the `loras` command, and turns a user's mistakes into a line each and exit status 2."""

import io
import sys
from typing import Annotated

import typer

from loras_keras import __version__
from loras_keras.errors import InputError, MissingExtraError, SeveralProblemsError, printable
from loras_keras.parsing.cli import commands, data_commands, scoring_commands
from loras_keras.parsing.cli.startup import show_messages

app = typer.Typer(
    help="Train, score, run and export semantic parsers with label smoothing.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    data_commands.convert,
    data_commands.check,
    commands.train,
    scoring_commands.evaluate,
    scoring_commands.threshold,
    scoring_commands.diff,
    scoring_commands.report,
    commands.parse,
    commands.serve,
    commands.export,
):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"loras {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    pass


def run() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    show_messages()
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="loras", standalone_mode=False))
    except typer.TyperException as error:
        messages = [f"{error.format_message().rstrip('.')}. See `loras --help`."]
    except SeveralProblemsError as error:
        messages = str(error).splitlines()
    except (InputError, MissingExtraError, OSError) as error:
        messages = [str(error)]
    for message in messages:
        print("error:", printable(" ".join(message.splitlines())), file=sys.stderr)
    sys.exit(2)
