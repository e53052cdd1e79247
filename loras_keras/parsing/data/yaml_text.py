"""Parses YAML into nodes, which know their line and keep `no` and `007` as text."""

import warnings
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from loras_keras.errors import InputError
from loras_keras.parsing.data.limits import MAX_NESTING
from loras_keras.parsing.data.text_files import split_lines

MAX_CHARACTERS = 2**25
_MAX_GROWTH, _FREE_CHARACTERS = 10, 1_000_000


def parse_yaml(path: Path, text: str) -> list[Node]:
    """Returns the documents in `text`."""
    if len(text) > MAX_CHARACTERS:
        raise InputError(
            f"{path}: larger than the limit of 32 MiB for YAML; split it into several files"
        )
    split_lines(path, text)
    too_deep = f"too deeply nested; the limit is {MAX_NESTING} levels"
    try:
        with warnings.catch_warnings(action="ignore"):
            documents = list(YAML(typ="base", pure=True).compose_all(text))
    except RecursionError:
        raise InputError(f"{path}: {too_deep}") from None
    # ruamel.yaml lets the last three through, for a bad escape or an unknown version.
    except (YAMLError, ValueError, OverflowError, AssertionError) as error:
        mark = getattr(error, "problem_mark", None)
        line = mark.line if mark else text.count("\n", 0, getattr(error, "position", 0))
        cause = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise InputError(f"{path}:{line + 1}: not valid YAML: {cause:.200}") from None

    sizes: dict[int, int] = {}

    def size(node: Node, depth: int) -> int:
        """Counts the characters that a node stands for, with its aliases written out."""
        if isinstance(node, ScalarNode):
            return len(node.value) + 1
        if depth > MAX_NESTING:
            raise InputError(f"{path}:{line_of(node)}: {too_deep}")
        if id(node) not in sizes:
            pairs = node.value if isinstance(node, MappingNode) else [node.value]
            sizes[id(node)] = 1 + sum(size(child, depth + 1) for pair in pairs for child in pair)
        if sizes[id(node)] > max(_MAX_GROWTH * len(text), _FREE_CHARACTERS):
            raise InputError(
                f"{path}:{line_of(node)}: aliases expand the file past the limit of "
                f"{_MAX_GROWTH} times its size"
            )
        return sizes[id(node)]

    for document in documents:
        size(document, 1)
    return documents


def line_of(node: Node) -> int:
    return int(node.start_mark.line) + 1


def entries(path: Path, node: Node) -> dict[str, Node]:
    """Returns a mapping's values under their keys in lower case, or nothing for another node."""
    values = {}
    for key, value in node.value if isinstance(node, MappingNode) else ():
        name = key.value.strip().lower() if isinstance(key, ScalarNode) else "?"
        if name in values:
            raise InputError(f"{path}:{line_of(key)}: the key {name!r:.40} is given twice")
        values[name] = value
    return values
