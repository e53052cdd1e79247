"""Lets Griffe, which reads the docstrings for the API reference, follow their Keras-like style."""

import re
from typing import Any

import griffe

_EXAMPLE = re.compile(r"(?ms)^Example:\n\n(>>>.*)")
_SEVERAL_ARGUMENTS = re.compile(r"(?m)^    (\w+(?:, \w+)+):(.*(?:\n {8}.*)*)")


class KerasStyle(griffe.Extension):
    """Marks the example as code, and gives each of `a, b: text` a line of its own."""

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            text = _EXAMPLE.sub(r"**Example:**\n\n```pycon\n\1\n```", obj.docstring.value)
            obj.docstring.value = _SEVERAL_ARGUMENTS.sub(_line_for_each, text)


def _line_for_each(entry: re.Match[str]) -> str:
    return "\n".join(f"    {name}:{entry[2]}" for name in entry[1].split(", "))
