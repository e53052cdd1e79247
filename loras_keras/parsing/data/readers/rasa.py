"""Reads Rasa's training data: YAML, and the Markdown and JSON of Rasa 1."""

import re
from collections.abc import Callable
from pathlib import Path

from loras_keras.errors import InputError
from loras_keras.parsing.data.collector import Collector, NotDataError, label_of, text_of
from loras_keras.parsing.data.documents import (
    Object,
    Scalar,
    is_json,
    objects_in,
    origin_of,
    parse_json,
    parse_yaml,
    split_lines,
    whole_text,
)
from loras_keras.parsing.data.lexicon import ANY_ENTITY
from loras_keras.parsing.data.markup import unmarked
from loras_keras.parsing.data.readers.rasa_project import (
    SUFFIXES,
    YAML_SUFFIXES,
    follow_duckling,
    project_data,
)
from loras_keras.parsing.data.readers.reader import DataFile, Reader
from loras_keras.parsing.data.records import add_objects
from loras_keras.parsing.data.trees.nesting import nested_tree

JSON_KEY = "rasa_nlu_data"
# For each list in JSON: its section, and the keys of an entry's name and of its items.
_JSON_LISTS = {
    "entity_synonyms": ("synonym", "value", "synonyms"),
    "lookup_tables": ("lookup", "name", "elements"),
    "regex_features": ("regex", "name", "pattern"),
}
_NLU = re.compile(r"""(?:^[ \t]*+|[{,] *+)["']?nlu["']? *:(?:\s|\[|$)""", re.I | re.M)
_INTENT = re.compile(r"- intent:.*\n[ \t]++examples:")
_ESCAPES = re.compile(r"(?<!\\)(?:\\u[0-9a-fA-F]{4}|\\U000[0-9a-fA-F]{5})+")

_SECTION = r"[ \t]*+(?:intent|synonym|lookup|regex)[ \t]*+:"
_MARKDOWN = re.compile(rf"(?mi)^[ \t]*+##{_SECTION}")
_MISTYPED = re.compile(rf"(?mi)^#*+{_SECTION}")
_HEADING = re.compile(r"##\s*+(\w+)\s*+:(.*)")
_RULE = re.compile(r"[-*_ ]{3,}")
_ITEM = re.compile(r"[-+]|\*(?!\*)")


def recognises_yaml(file: DataFile) -> bool:
    is_plain = file.suffix not in (".csv", ".tsv") and not is_json(file.text)
    return file.suffix in YAML_SUFFIXES or (is_plain and _NLU.search(file.text) is not None)


def recognises_markdown(file: DataFile) -> bool:
    if file.suffix == ".md":
        return bool(_MARKDOWN.search(file.text) or _MISTYPED.search(file.text))
    return any(map(_MARKDOWN.match, file.head))


def read_rasa(file: DataFile, collector: Collector) -> None:
    path, text = file.path, file.text
    if file.suffix == ".md":
        read_markdown(file, collector)
        return
    if is_json(text) and JSON_KEY in text:
        for document in objects_in(path, parse_json(path, text), "the file"):
            read_rasa_json(document, collector)
        return
    documents = parse_yaml(path, text) if _NLU.search(text) else []
    if not documents and _INTENT.search(text):
        raise InputError(f"{path}:1: has intents with examples, but no line `nlu:` above them")
    documents = [document for document in documents if isinstance(document, Object)]
    # endpoints.yml has a key `nlu` too, with the address of a server.
    if not any("nlu" in sections and "url" not in sections["nlu"] for sections in documents):
        raise NotDataError(f"{path}: has no `nlu:` list of intents with their examples")
    for sections in documents:
        for item in sections.objects("nlu"):
            _read_item(item, collector)
        collector.note_keys(sections, ("nlu", "version"), sections.origin)
    follow_duckling(path, collector)


def _read_item(item: Object, collector: Collector) -> None:
    section, origin = next((name for name in _SECTIONS if name in item), ""), item.origin
    collector.note_keys(item, (section, "examples"), origin)
    if not section:
        collector.fail(f"{origin}: expected `- intent:`, `- synonym:`, `- lookup:` or `- regex:`")
    elif not isinstance(name := item[section], str):
        collector.fail(f"{origin}: the {section} needs a name, and `examples:` under it")
    elif not (examples := item.get("examples")):
        collector.note(f"the {section} {name!r}, which has no examples", origin=origin)
    elif isinstance(examples, list):
        for example in examples:
            with collector.row(origin_of(example, origin)):
                if isinstance(example, Object) and "text" in example:
                    collector.note_keys(example, ("text",))
                    example = example["text"]
                _add_item(section, name, whole_text(example), collector)
    elif isinstance(examples, Scalar) and _is_by_line(examples):
        _read_block(section, name, examples, collector)
    else:
        place = origin_of(examples, origin)
        collector.fail(f"{place}: write `examples: |`, and then one example a line")


def _is_by_line(text: Scalar) -> bool:
    """Without `|`, YAML joins the lines of a text."""
    return text.node.style == "|" or text.node.end_mark.line == text.node.start_mark.line


def _read_block(section: str, name: str, block: Scalar, collector: Collector) -> None:
    path, _, above = block.origin.rpartition(":")
    first = int(above) + (block.node.style == "|")
    for line, text in enumerate(map(str.strip, block.split("\n")), first):
        with collector.row(origin := f"{path}:{line}"):
            if text.startswith("examples:"):
                collector.fail(f"{origin}: the intent above is indented too far; move it left")
            elif text.startswith("-"):
                _add_item(section, name, text[1:], collector)
            elif text.startswith("#"):
                collector.note("examples that are commented out")
            elif text:
                raise InputError(f"an example must begin with `- `, got {text[:40]!r}")


def read_markdown(file: DataFile, collector: Collector) -> None:
    path, section, name = file.path, None, ""
    if not _MARKDOWN.search(file.text):
        raise NotDataError(f"{path}: has no heading `## intent:NAME` with examples under it")
    for number, line in enumerate(map(str.strip, split_lines(path, _uncommented(file))), 1):
        if heading := _HEADING.fullmatch(line):
            section, name = heading[1].lower(), heading[2].strip()
            if section == "intent":
                collector.declare(name, f"{path}:{number}")
        elif (line.startswith("##") and section) or _MISTYPED.match(line):
            section = line
        if section and section not in _SECTIONS:
            expected = ", ".join(f"`## {known}:`" for known in _SECTIONS)
            raise InputError(f"{path}:{number}: expected one of {expected}, got {line[:40]!r}")
        if not line or line.startswith("#") or _RULE.fullmatch(line):
            continue
        with collector.row(f"{path}:{number}"):
            if section is None:
                collector.note("the text above the first heading")
            elif _ITEM.match(line):
                _add_item(section, name, line[1:], collector)
            elif section == "lookup":
                _add_lookup_file(name, line, path, collector)
            else:
                raise InputError(f"an example must begin with `- `, got {line[:40]!r}")


def _uncommented(file: DataFile) -> str:
    """Removes the comments, and keeps their line breaks."""

    def breaks(comment: re.Match[str]) -> str:
        if not comment[0].endswith("-->"):
            line = file.text.count("\n", 0, comment.start()) + 1
            raise InputError(f"{file.path}:{line}: the comment is never closed; end it with -->")
        return "\n" * comment[0].count("\n")

    return re.sub(r"(?s)<!--.*?(?:-->|\Z)", breaks, file.text)


def read_rasa_json(document: Object, collector: Collector) -> None:
    data, first = document.child(JSON_KEY), len(collector.examples)
    add_objects(((row.origin, row) for row in data.objects("common_examples")), collector)
    for example in collector.examples[first:]:
        _note_intent(example.tree.name, collector)
    for key, (section, name_key, items_key) in _JSON_LISTS.items():
        for entry in data.objects(key):
            with collector.row(entry.origin):
                name, listed = label_of(entry.get(name_key), name_key), entry.get(items_key) or []
                if section == "lookup" and isinstance(listed, str):
                    _add_lookup_file(name, listed, document.path, collector)
                    continue
                for item in listed if isinstance(listed, list) else [listed]:
                    _SECTIONS[section](name, item, collector)
    collector.note_keys(filter(data.get, data), ("common_examples", *_JSON_LISTS), data.origin)


def _add_item(section: str, name: str, text: str, collector: Collector) -> None:
    """Rasa reads `\\u00e9` as `é`, and writes an emoji as two such escapes."""

    def unescaped(match: re.Match[str]) -> str:
        halves = match[0].encode().decode("raw_unicode_escape").encode("utf-16", "surrogatepass")
        return halves.decode("utf-16", "surrogatepass")

    if section != "regex":
        name, text = (_ESCAPES.sub(unescaped, part) for part in (name, text))
    _SECTIONS[section](label_of(name, section), text, collector)


def _note_intent(name: str, collector: Collector) -> None:
    """In Rasa, `faq/hours` is the answer `hours` of the retrieval intent `faq`."""
    if name.count("/") == 1 and name not in collector.lexicon.retrieval_intents:
        collector.lexicon.retrieval_intents.append(name)


def _add_lookup_file(name: str, written: str, beside: Path, collector: Collector) -> None:
    """Rasa 1 gives a table's path from the root of the project. It may not lead out of that."""
    relative = Path(written.strip().replace("\\", "/"))
    places = (folder / relative for folder in beside.resolve().parents[:3])
    is_inside = not relative.is_absolute() and ".." not in relative.parts
    if not is_inside or not (path := next(filter(Path.is_file, places), None)):
        raise InputError(
            f"the lookup table {written!r:.80} is not a file in this project; give its path from "
            "the project's folder, or list its values here"
        )
    for line in filter(str.strip, DataFile(path, collector.encoding).lines):
        collector.add_value(name, line)


def _add_example(intent: str, text: str, collector: Collector) -> None:
    utterance, slots = unmarked(text_of(text, "utterance"), collector, only_rasa=True)
    collector.add(utterance, nested_tree(utterance, intent, slots))
    _note_intent(intent, collector)


_SECTIONS: dict[str, Callable[[str, str, Collector], None]] = {
    "intent": _add_example,
    "synonym": lambda name, text, collector: collector.add_synonym(ANY_ENTITY, text, name),
    "lookup": lambda name, text, collector: collector.add_value(name, text),
    "regex": lambda name, text, collector: collector.add_pattern(name, text),
}

READER = Reader(read_rasa, SUFFIXES, recognises_yaml, project_data=project_data)
MARKDOWN_READER = Reader(read_markdown, (".md",), recognises_markdown)
