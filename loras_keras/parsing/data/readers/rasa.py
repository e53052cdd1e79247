"""Reads Rasa's NLU data: YAML (Rasa 2 and 3) and JSON."""

import re
from collections.abc import Iterator
from pathlib import Path

from ruamel.yaml.nodes import Node, ScalarNode, SequenceNode

from loras_keras.errors import InputError
from loras_keras.parsing.data.collector import Collector, NotDataError
from loras_keras.parsing.data.json_text import Object
from loras_keras.parsing.data.json_text import line_of as line_of_json
from loras_keras.parsing.data.markup import unmarked
from loras_keras.parsing.data.readers.json_rows import add_objects
from loras_keras.parsing.data.trees.spans import flat_tree
from loras_keras.parsing.data.values import label_of, text_of
from loras_keras.parsing.data.yaml_text import entries, line_of, parse_yaml

JSON_KEY = "rasa_nlu_data"
_NLU = re.compile(r"""(?:^[ \t]*+|[{,] *+)["']?nlu["']? *:(?:\s|\[|$)""", re.I | re.M)
_INTENT = re.compile(r"- intent:.*\n[ \t]++examples:")
_UNUSED = {
    **dict.fromkeys(["synonym", "entity_synonyms"], "synonyms"),
    **dict.fromkeys(["lookup", "lookup_tables"], "lookup tables"),
    **dict.fromkeys(["regex", "regex_features"], "regexes"),
    **{key: key for key in ("responses", "stories", "rules", "metadata")},
}


def is_rasa_yaml(text: str) -> bool:
    return _NLU.search(text) is not None


def read_rasa_json(path: Path, document: Object, out: Collector) -> None:
    data = document[JSON_KEY]
    rows = data.get("common_examples", []) if isinstance(data, Object) else None
    if not isinstance(rows, list):
        raise InputError(f'{path}:{document.line}: "{JSON_KEY}" needs a list "common_examples"')
    for key, value in data.items():
        if value and key != "common_examples":
            line = line_of_json(value[0] if isinstance(value, list) else value, data.line)
            out.note(_unused(key), origin=f"{path}:{line}")
    try:
        add_objects(path, ((line_of_json(row, data.line), row) for row in rows), out)
    except NotDataError as error:
        raise InputError(error) from None


def read_rasa_yaml(path: Path, text: str, out: Collector) -> None:
    documents = [entries(path, d) for d in parse_yaml(path, text)] if is_rasa_yaml(text) else []
    if not documents and _INTENT.search(text):
        raise InputError(f"{path}:1: has intents with examples, but no line `nlu:` above them")
    # endpoints.yml has a key `nlu` too, with the address of a server.
    if not any("nlu" in found and "url" not in entries(path, found["nlu"]) for found in documents):
        raise NotDataError(f"{path}: has no `nlu:` list of intents with their examples")
    for sections in documents:
        for key, node in sections.items():
            if key == "nlu" and isinstance(node, SequenceNode):
                for item in node.value:
                    _read_item(path, item, out)
            elif key == "nlu" and node.value:
                out.fail(f"{path}:{line_of(node)}: `nlu:` must hold a list of `- intent:` items")
            elif key not in ("nlu", "version"):
                out.note(_unused(key), origin=f"{path}:{line_of(node)}")


def _unused(key: str) -> str:
    return _UNUSED.get(key, f"the key {key!r}")


def _read_item(path: Path, node: Node, out: Collector) -> None:
    item, origin = entries(path, node), f"{path}:{line_of(node)}"
    if "intent" not in item and not item.keys() & {"synonym", "lookup", "regex"}:
        out.fail(f"{origin}: expected `- intent:`, `- synonym:`, `- lookup:` or `- regex:`")
        return
    for key in item:
        if key not in ("intent", "examples"):
            out.note(_unused(key), origin=origin)
    if "intent" not in item:
        return
    if not isinstance(item["intent"], ScalarNode) or "examples" not in item:
        out.fail(f"{origin}: an intent needs a name, and `examples:` under it")
        return
    if not item["examples"].value:
        out.note(f"the intent {item['intent'].value!r}, which has no examples", origin=origin)
    for line, text in _examples(path, item["examples"], out):
        with out.row(f"{path}:{line}"):
            utterance, slots = unmarked(text_of(text, "utterance"), out, only_rasa=True)
            intent = label_of(item["intent"].value, "intent")
            out.add(utterance, flat_tree(utterance, intent, slots))


def _examples(path: Path, node: Node, out: Collector) -> Iterator[tuple[int, str]]:
    if isinstance(node, SequenceNode):
        for example in node.value:
            fields, origin = entries(path, example), f"{path}:{line_of(example)}"
            if isinstance(text := fields.get("text", example), ScalarNode):
                for key in sorted(fields.keys() - {"text"}):
                    out.note(_unused(key), origin=origin)
                yield line_of(example), text.value
            else:
                out.reject(origin, "expected `- text: ...`, or a `|` after `examples:`")
        return
    is_block = isinstance(node, ScalarNode) and node.style == "|"
    is_folded = node.end_mark.line > node.start_mark.line
    if not is_block and (not isinstance(node, ScalarNode) or is_folded or node.style == ">"):
        out.fail(f"{path}:{line_of(node)}: write `examples: |`, and then one example a line")
        return
    for index, text in enumerate(map(str.strip, node.value.split("\n")), 1):
        line = line_of(node) + index * is_block
        if text.startswith("examples:"):
            out.fail(f"{path}:{line}: the intent above is indented like an example; move it left")
        elif text.startswith("-"):
            yield line, text[1:]
        elif text.startswith("#"):
            out.note("examples that are commented out", origin=f"{path}:{line}")
        elif text:
            out.reject(f"{path}:{line}", f"an example must begin with `- `, got {text[:40]!r}")
