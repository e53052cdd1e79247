"""Opens text files and archives within our limits, and parses JSON and YAML with their lines."""

import json
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import webencodings
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import Node, ScalarNode, SequenceNode

from loras_keras.errors import InputError
from loras_keras.parsing.data.collector import UnreadableError
from loras_keras.parsing.data.limits import MAX_FILE_BYTES, MAX_LINE_CHARACTERS, MAX_NESTING

_MAX_UNPACKED_BYTES = 2**28
_MAX_UNPACKING, _FREE_BYTES = 100, 2**23
_MAX_YAML_CHARACTERS = 2**25
_MAX_GROWTH, _FREE_CHARACTERS, _NODE_CHARACTERS = 10, 1_000_000, 10
_TOO_DEEP = f"too deeply nested; the limit is {MAX_NESTING} levels"
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[][{}]')
_START = re.compile(r'\s*+(?:\[\s*+)?(?:\{\s*+(?:"[^"\n]*+"\s*+:|\})|\]\s*+$)')
_SPACE = re.compile(r"\s*")
_UNCLEAR_COMMENT = re.compile(r"[ \t]#|[ \t]++#\S")  # a clear one is set off, as in `a  # b`


def read_text(path: Path | zipfile.Path, encoding: str | None) -> str:
    """Without an `encoding`, text is UTF-8, or the UTF-16 that its byte-order mark names."""
    try:
        if isinstance(path, Path) and path.stat().st_size > MAX_FILE_BYTES:
            raise UnreadableError(f"{path}: larger than the limit of 1 GiB; split it")
        data = path.read_bytes()
        text = (
            data.decode(encoding) if encoding else webencodings.decode(data, "utf-8", "strict")[0]
        )
    except OSError as error:
        raise UnreadableError(f"{path}: {error.strerror}; check the path") from None
    except UnicodeDecodeError as error:
        line = max(error.object.count(end, 0, error.start) for end in (b"\n", b"\r")) + 1
        byte = error.start + len(data) - len(error.object)  # a byte-order mark counts
        raise UnreadableError(
            f"{path}:{line}: not {encoding or error.encoding.upper()} text at byte {byte}; save it "
            "as UTF-8, or name its encoding with --encoding"
        ) from None
    except (LookupError, UnicodeError) as error:
        raise UnreadableError(f"{path}: {error}; check --encoding") from None
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def split_lines(path: Path, text: str) -> list[str]:
    lines = text.split("\n")
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_LINE_CHARACTERS:
            raise UnreadableError(
                f"{path}:{number}: longer than the limit of {MAX_LINE_CHARACTERS:,} characters"
            )
    return lines


@contextmanager
def open_archive(path: Path, advice: str) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
            allowed = max(_MAX_UNPACKING * path.stat().st_size, _FREE_BYTES)
            if unpacked > min(_MAX_UNPACKED_BYTES, allowed):
                raise InputError(
                    f"{path}: unpacks to {unpacked:,} bytes, past the limit of 256 MiB or "
                    f"{_MAX_UNPACKING} times its size; {advice}"
                )
            yield archive
    except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:  # the last, for a password
        raise UnreadableError(f"{path}: not a readable archive ({error!s:.80}); {advice}") from None


class Object(dict[str, Any]):
    """A mapping that knows the file and the line on which it opens."""

    __slots__ = ("origin",)

    def __init__(self, pairs: list[tuple[str, Any]], origin: str) -> None:
        self.origin = origin
        for key, value in pairs:
            if key in self:
                raise InputError(f"{origin_of(key, origin)}: the key {key!r:.40} is given twice")
            self[key] = value

    @property
    def path(self) -> Path:
        return Path(self.origin.rpartition(":")[0])

    def listed(self, key: str) -> list[Any]:
        """Returns the list under a key, which may be missing."""
        if not isinstance(items := self.get(key) or [], list):
            raise InputError(f'{self.origin}: "{key}" must be a list, got {items!r:.40}')
        return items

    def objects(self, key: str) -> list["Object"]:
        return objects_in(self.origin, self.listed(key), f'"{key}"')

    def child(self, key: str) -> "Object":
        """Returns the object under a key, or an empty one if the key is missing."""
        if not isinstance(child := self.get(key) or Object([], self.origin), Object):
            raise InputError(f'{self.origin}: "{key}" must be an object, got {child!r:.40}')
        return child


class Scalar(str):
    """A text in YAML. It stays text even if it is `no` or `007`."""

    origin: str
    node: ScalarNode


def origin_of(value: object, default: str) -> str:
    return value.origin if isinstance(value, Object | Scalar) else default


def objects_in(origin: object, value: object, what: str) -> list[Object]:
    if not isinstance(value, list) or not all(isinstance(item, Object) for item in value):
        raise InputError(f"{origin}: {what} must be a list of objects, got {value!r:.40}")
    return value


def whole_text(value: object) -> str:
    """Returns an utterance or a value, unless YAML has taken some of it for its own syntax."""
    if not isinstance(value, Scalar):
        raise InputError("expected text, but YAML reads a list or `key: value`; put it in quotes")
    node = value.node
    source, start, end = node.start_mark.buffer, node.start_mark.pointer, node.end_mark.pointer
    if not node.style and (source[start] in "!&" or _UNCLEAR_COMMENT.match(source, end)):
        raise InputError(
            f"YAML reads only {value[:60]!r}, since ` #` begins a comment, and `!` or `&` in front "
            "a name; put the text in quotes"
        )
    if not node.style and re.search(r"\n\s*+- ", source[start:end]):
        raise InputError("the next item is indented more, so YAML joins the two; align them")
    return value.strip()


def is_json(text: str) -> bool:
    return _START.match(text) is not None


def json_lines(path: Path, text: str) -> Iterator[tuple[str, Any]]:
    """Yields the place and the value of each line, or the error in place of the value."""
    for number, line in enumerate(split_lines(path, text), 1):
        if line.strip():
            try:
                value = json.loads(line)
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", "too large or too deeply nested")
                value = InputError(f"expected one JSON object on each line ({cause})")
            yield f"{path}:{number}", value


def parse_json(path: object, text: str) -> list[Any]:
    """Returns the values in `text`: one, or several in a row as `jq` writes them."""
    lines = iter(_lines_of_objects(path, text))
    decoder = json.JSONDecoder(object_pairs_hook=lambda p: Object(p, f"{path}:{next(lines)}"))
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
                raise InputError(f"{path}:{line}: {_TOO_DEEP}")
        elif character != '"' and opened:
            first = opened.pop()
            if character == "}":
                lines.append(first)
    return lines


def parse_yaml(path: Path, text: str, keep_case: bool = False) -> list[Any]:
    """Returns the documents in `text`, by default with their keys in lower case."""
    if len(text) > _MAX_YAML_CHARACTERS:
        raise InputError(f"{path}: larger than the limit of 32 MiB for YAML; split it")
    split_lines(path, text)
    try:
        with warnings.catch_warnings(action="ignore"):
            documents = list(YAML(typ="base", pure=True).compose_all(text))
    except RecursionError:
        raise InputError(f"{path}: {_TOO_DEEP}") from None
    # ruamel.yaml lets the last three through, for a bad escape or an unknown version.
    except (YAMLError, ValueError, OverflowError, AssertionError) as error:
        mark = getattr(error, "problem_mark", None)
        line = mark.line if mark else text.count("\n", 0, getattr(error, "position", 0))
        cause = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise InputError(f"{path}:{line + 1}: not valid YAML: {cause:.200}") from None

    allowed = max(_MAX_GROWTH * len(text), _FREE_CHARACTERS)

    def value_of(node: Node, depth: int, is_key: bool = False) -> Any:
        nonlocal allowed
        origin = f"{path}:{node.start_mark.line + 1}"
        if (allowed := allowed - len(node.value) - _NODE_CHARACTERS) < 0:
            raise InputError(f"{origin}: aliases expand the file past {_MAX_GROWTH} times its size")
        if is_key and not isinstance(node, ScalarNode):
            raise InputError(f"{origin}: not valid YAML here: a key must be text")
        if isinstance(node, ScalarNode):
            scalar = Scalar(node.value.strip().lower() if is_key and not keep_case else node.value)
            scalar.origin, scalar.node = origin, node
            return scalar
        if depth > MAX_NESTING:
            raise InputError(f"{origin}: {_TOO_DEEP}")
        if isinstance(node, SequenceNode):
            return [value_of(item, depth + 1) for item in node.value]
        pairs = [(value_of(k, depth, True), value_of(v, depth + 1)) for k, v in node.value]
        return Object(pairs, origin)

    return [value_of(document, 1) for document in documents]
