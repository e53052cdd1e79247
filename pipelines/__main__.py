"""Runs a stage: `python -m pipelines demo.evaluate RUN` calls `main(RUN)` in demo/evaluate.py.

A stage runs as one more `loras` command. So it starts without TensorFlow's messages, shows the
package's progress, and reports a user's mistake in one line.
"""

import importlib
import os
import sys
from typing import Annotated

from typer import Argument, Option

import _loras_launcher
from loras_keras.parsing.cli.app import app
from loras_keras.parsing.cli.startup import load_parser_code


@app.command()
def stage(
    module: str,
    arguments: Annotated[list[str] | None, Argument()] = None,
    backend: Annotated[
        str, Option(help="The Keras backend, or `none` for a stage that only handles data.")
    ] = "tensorflow",
) -> None:
    """Run the function `main` of a module under pipelines/."""
    if backend == "tensorflow":
        load_parser_code()
    elif backend != "none":
        os.environ["KERAS_BACKEND"] = backend
    importlib.import_module(f"pipelines.{module}").main(*arguments or [])


sys.argv.insert(1, "stage")
_loras_launcher.main()
