"""Reads the YAML files and the project folders of Rasa 2 and 3."""

import re
from collections.abc import Iterator
from pathlib import Path

from ruamel.yaml.nodes import Node, ScalarNode, SequenceNode

from loras_keras.errors import InputError
from loras_keras.parsing.data.collector import Collector, NotDataError
from loras_keras.parsing.data.readers.json_files import is_json, read_json
from loras_keras.parsing.data.readers.rasa_items import SECTIONS, add_item
from loras_keras.parsing.data.readers.rasa_json import section_name
from loras_keras.parsing.data.readers.rasa_markdown import read_markdown
from loras_keras.parsing.data.readers.reader import DataFile, Reader
from loras_keras.parsing.data.yaml_text import entries, line_of, parse_yaml

_YAML_SUFFIXES = (".yml", ".yaml")
_SUFFIXES = (*_YAML_SUFFIXES, ".json", ".md")
_PROJECT_FILES = ("domain.yml", "domain.yaml", "domain", "config.yml", "config.yaml")
_NLU = re.compile(r"""(?:^[ \t]*+|[{,] *+)["']?nlu["']? *:(?:\s|\[|$)""", re.I | re.M)
_INTENT = re.compile(r"- intent:.*\n[ \t]++examples:")


def recognises_rasa(file: DataFile) -> bool:
    return file.suffix in _YAML_SUFFIXES and not _is_only_json(file.text)


def resembles_rasa(file: DataFile, collector: Collector) -> bool:
    return _NLU.search(file.text) is not None


def _is_only_json(text: str) -> bool:
    """JSON is YAML too, and it is read as YAML if it has the key `nlu`."""
    return is_json(text) and not _NLU.search(text)


def project_data(folder: Path) -> Path | None:
    is_project = any((folder / name).exists() for name in _PROJECT_FILES)
    paths = (folder / "data").rglob("*") if is_project else ()
    files = (path for path in paths if path.stem.upper() != "README")
    return folder / "data" if any(path.suffix.lower() in _SUFFIXES for path in files) else None


def read_rasa(file: DataFile, collector: Collector) -> None:
    path, text = file.path, file.text
    if file.suffix == ".md":
        read_markdown(file, collector)
        return
    if _is_only_json(text):
        read_json(file, collector)
        return
    documents = (
        [entries(path, document) for document in parse_yaml(path, text)]
        if _NLU.search(text)
        else []
    )
    if not documents and _INTENT.search(text):
        raise InputError(f"{path}:1: has intents with examples, but no line `nlu:` above them")
    # endpoints.yml has a key `nlu` too, with the address of a server.
    if not any(
        "nlu" in sections and "url" not in entries(path, sections["nlu"]) for sections in documents
    ):
        raise NotDataError(f"{path}: has no `nlu:` list of intents with their examples")
    for sections in documents:
        for key, node in sections.items():
            if key == "nlu" and isinstance(node, SequenceNode):
                for item in node.value:
                    _read_item(path, item, collector)
            elif key == "nlu" and node.value:
                collector.fail(
                    f"{path}:{line_of(node)}: `nlu:` must hold a list of `- intent:` items"
                )
            elif key not in ("nlu", "version"):
                collector.note(section_name(key), origin=f"{path}:{line_of(node)}")


def _read_item(path: Path, node: Node, collector: Collector) -> None:
    item, origin = entries(path, node), f"{path}:{line_of(node)}"
    if not (section := next((name for name in SECTIONS if name in item), None)):
        collector.fail(f"{origin}: expected `- intent:`, `- synonym:`, `- lookup:` or `- regex:`")
        return
    for key in item:
        if key not in (section, "examples"):
            collector.note(section_name(key), origin=origin)
    if not isinstance(name := item[section].value, str):
        collector.fail(f"{origin}: the {section} needs a name, and `examples:` under it")
    elif "examples" not in item or not item["examples"].value:
        collector.note(f"the {section} {name!r}, which has no examples", origin=origin)
    else:
        for line, text in _examples(path, item["examples"], collector):
            with collector.row(f"{path}:{line}"):
                add_item(section, name, text, collector)


def _examples(path: Path, node: Node, collector: Collector) -> Iterator[tuple[int, str]]:
    if isinstance(node, SequenceNode):
        for example in node.value:
            fields, origin = entries(path, example), f"{path}:{line_of(example)}"
            if isinstance(text := fields.get("text", example), ScalarNode):
                for key in sorted(fields.keys() - {"text"}):
                    collector.note(section_name(key), origin=origin)
                yield line_of(example), text.value
            else:
                collector.reject(origin, "expected `- text: ...`, or a `|` after `examples:`")
        return
    is_block = isinstance(node, ScalarNode) and node.style == "|"
    is_folded = node.end_mark.line > node.start_mark.line
    if not is_block and (not isinstance(node, ScalarNode) or is_folded or node.style == ">"):
        collector.fail(f"{path}:{line_of(node)}: write `examples: |`, and then one example a line")
        return
    for index, text in enumerate(map(str.strip, node.value.split("\n")), 1):
        line = line_of(node) + index * is_block
        if text.startswith("examples:"):
            collector.fail(
                f"{path}:{line}: the intent above is indented like an example; move it left"
            )
        elif text.startswith("-"):
            yield line, text[1:]
        elif text.startswith("#"):
            collector.note("examples that are commented out", origin=f"{path}:{line}")
        elif text:
            collector.reject(
                f"{path}:{line}", f"an example must begin with `- `, got {text[:40]!r}"
            )


READER = Reader(read_rasa, _SUFFIXES, recognises_rasa, resembles_rasa, project_data=project_data)
