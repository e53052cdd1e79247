"""Reads Snips's YAML, which writes a slot as `[name:entity](value)`: the reverse of Rasa."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from ruamel.yaml.nodes import Node, ScalarNode, SequenceNode

from loras_keras.errors import InputError
from loras_keras.parsing.data.collector import Collector
from loras_keras.parsing.data.fields import label_of, text_of
from loras_keras.parsing.data.readers.reader import DataFile, Reader
from loras_keras.parsing.data.trees.spans import SlotSpan, flat_tree
from loras_keras.parsing.data.yaml_text import entries, line_of, parse_yaml

_SUFFIXES = (".yaml", ".yml")
_SIGN = re.compile(r"""(?mi)^type *: *["']?(?:intent|entity)\b""")
_SLOT = re.compile(r"\[(?P<name>[^][:]++)(?::(?P<entity>[^][]++))?\](?:\((?P<value>[^)]*+)\))?")


def recognises_snips_yaml(file: DataFile) -> bool:
    return file.suffix in _SUFFIXES and _SIGN.search(file.text) is not None


def read_snips_yaml(file: DataFile, collector: Collector) -> None:
    path, intents = file.path, []
    for node in parse_yaml(path, file.text):
        if not (document := entries(path, node)) and not node.value:
            continue
        kind = _text(document.get("type")).lower()
        if kind not in ("intent", "entity") or not _text(document.get("name")):
            collector.fail(
                f"{path}:{line_of(node)}: expected `type: intent` or `type: entity`, and a `name`"
            )
        elif kind == "intent":
            intents.append(document)
        else:
            _read_entity(path, document, collector)
    fillers: dict[str, Iterator[str]] = {}
    for document in intents:
        name = _text(document["name"])
        for slot in (entries(path, node) for node in _items(path, document.get("slots"))):
            collector.lexicon.set_entity(_text(slot.get("name")), _text(slot.get("entity")))
        if not (utterances := _items(path, document.get("utterances"))):
            origin = f"{path}:{line_of(document['name'])}"
            collector.note(f"the intent {name!r}, which has no examples", origin=origin)
        for node in utterances:
            with collector.row(f"{path}:{line_of(node)}"):
                if not isinstance(node, ScalarNode):
                    raise InputError("the utterance is not text; put it in quotation marks")
                utterance, slots = _unmarked(node.value.strip(), fillers, collector)
                collector.add(text_of(utterance, "utterance"), flat_tree(utterance, name, slots))


def _read_entity(path: Path, document: dict[str, Node], collector: Collector) -> None:
    name, maps = _text(document["name"]), _text(document.get("use_synonyms")).lower()
    for node in _items(path, document.get("values")):
        with collector.row(f"{path}:{line_of(node)}"):
            value, *others = map(
                _text, (node.value or [None]) if isinstance(node, SequenceNode) else [node]
            )
            collector.add_value(name, value, others, maps=maps not in ("false", "no"))


def _unmarked(
    text: str, fillers: dict[str, Iterator[str]], collector: Collector
) -> tuple[str, list[SlotSpan]]:
    """A slot without a value takes its entity's values in turn, as it does in Snips."""
    utterance, position, slots, lexicon = "", 0, [], collector.lexicon
    if re.search(r"[][]|…\(", _SLOT.sub("…", text)):
        raise InputError(f"a bracket is not closed in {text[:60]!r}; write a slot as [name](value)")
    for match in _SLOT.finditer(text):
        name, value = label_of(match["name"], "slot's name"), match["value"]
        if match["entity"]:
            lexicon.set_entity(name, match["entity"].strip())
        if value is None:
            if not (known := lexicon.values.get(entity := lexicon.entity_of(name))):
                raise InputError(
                    f"the slot {name} has no value; write [{name}](value), or list the values of "
                    f"the entity {entity} in this file"
                )
            value = next(fillers.setdefault(entity, itertools.cycle(known)))
        utterance += text[position : match.start()]
        slots.append(SlotSpan(len(utterance), len(utterance) + len(value), name))
        utterance, position = utterance + value, match.end()
    return utterance + text[position:], slots


def _text(node: Node | None) -> str:
    return node.value.strip() if isinstance(node, ScalarNode) else ""


def _items(path: Path, node: Node | None) -> list[Node]:
    if node is not None and node.value and not isinstance(node, SequenceNode):
        raise InputError(f"{path}:{line_of(node)}: expected a list, with `- ` before each item")
    return list(node.value) if node else []


READER = Reader(read_snips_yaml, _SUFFIXES, recognises_snips_yaml)
