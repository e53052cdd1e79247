"""Parses a JSON document so that each object knows its line."""

import json
import re
from collections.abc import Iterator
from typing import Any

from loras_keras.errors import InputError
from loras_keras.parsing.data.limits import MAX_NESTING

_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[][{}]')
_SPACE = re.compile(r"\s*")


class Object(dict[str, Any]):
    """A JSON object that knows the line on which it opens."""

    __slots__ = ("line",)
    line: int


def parse_json(path: object, text: str) -> list[Any]:
    """Returns the values in `text`: one, or several in a row as `jq` writes them."""
    lines = iter(_lines_of_objects(path, text))

    def located(pairs: list[tuple[str, Any]]) -> Object:
        parsed = Object(pairs)
        parsed.line = next(lines)
        if len(parsed) < len(pairs):
            seen: set[str] = set()
            for key, _ in pairs:
                if key in seen:
                    raise InputError(f"{path}:{parsed.line}: the key {key!r:.40} is given twice")
                seen.add(key)
        return parsed

    decoder = json.JSONDecoder(object_pairs_hook=located)
    values, position = [], 0
    while (space := _SPACE.match(text, position)) and space.end() < len(text):
        try:
            value, position = decoder.raw_decode(text, space.end())
        except json.JSONDecodeError as error:
            raise InputError(
                f"{path}:{error.lineno}: not valid JSON at column {error.colno} ({error.msg})"
            ) from None
        except InputError:
            raise
        except ValueError:
            raise InputError(f"{path}: not valid JSON (a number is too long)") from None
        values.append(value)
    return values


def _lines_of_objects(path: object, text: str) -> list[int]:
    """Returns the line on which each object opens, in the order in which they close."""
    lines, opened = [], []
    line, position = 1, 0
    for token in _TOKEN.finditer(text):
        character = text[token.start()]
        if character in "[{":
            line += text.count("\n", position, token.start())
            position = token.start()
            opened.append(line)
            if len(opened) > MAX_NESTING:
                raise InputError(
                    f"{path}:{line}: too deeply nested; the limit is {MAX_NESTING} levels"
                )
        elif character != '"' and opened:
            first = opened.pop()
            if character == "}":
                lines.append(first)
    return lines


def line_of(value: object, default: int) -> int:
    return value.line if isinstance(value, Object) else default


def objects_in(path: object, value: object, what: str) -> Iterator[Object]:
    if not isinstance(value, list) or not all(isinstance(item, Object) for item in value):
        raise InputError(f"{path}: {what} must be a list of JSON objects, got {value!r:.40}")
    return iter(value)
