"""Reads the Markdown of Rasa 1: a heading such as `## intent:greet`, and a list under it."""

import re

from loras_keras.errors import InputError
from loras_keras.parsing.data.collector import Collector, NotDataError
from loras_keras.parsing.data.readers.rasa_items import SECTIONS, add_item, add_lookup_file
from loras_keras.parsing.data.readers.reader import DataFile, Reader
from loras_keras.parsing.data.text_files import split_lines

_SIGN = re.compile(rf"(?mi)^[ \t]*+##[ \t]*+(?:{'|'.join(SECTIONS)})[ \t]*+:")
_HEADING = re.compile(r"##\s*+(\w+)\s*+:(.*)")
_MISTYPED = re.compile(rf"(?i)#*+\s*+(?:{'|'.join(SECTIONS)})\s*+:")
_RULE = re.compile(r"[-*_ ]{3,}")
_ITEM = re.compile(r"[-+]|\*(?!\*)")


def resembles_markdown(file: DataFile, collector: Collector) -> bool:
    return (file.suffix == ".md" and collector.labelled) or _SIGN.search(
        "\n".join(file.head)
    ) is not None


def read_markdown(file: DataFile, collector: Collector) -> None:
    path, section, name = file.path, None, ""
    if not _SIGN.search(file.text):
        raise NotDataError(f"{path}: has no heading `## intent:NAME` with examples under it")
    empty: dict[str, str] = {}  # the origin of each intent, until it has an example
    for number, line in enumerate(map(str.strip, split_lines(path, _uncommented(file))), 1):
        if heading := _HEADING.fullmatch(line):
            section, name = heading[1].lower(), heading[2].strip()
            if section == "intent":
                empty.setdefault(name, f"{path}:{number}")
        elif (line.startswith("##") and section) or _MISTYPED.match(line):
            section = line
        if section and section not in SECTIONS:
            expected = ", ".join(f"`## {known}:`" for known in SECTIONS)
            raise InputError(f"{path}:{number}: expected one of {expected}, got {line[:40]!r}")
        if not line or line.startswith("#") or _RULE.fullmatch(line):
            continue
        if section is None:
            if _ITEM.match(line):
                collector.note("the list above the first heading", origin=f"{path}:{number}")
            continue
        if section == "intent":
            empty[name] = ""
        with collector.row(f"{path}:{number}"):
            if _ITEM.match(line):
                add_item(section, name, line[1:], collector)
            elif section == "lookup":
                add_lookup_file(name, line, path, collector)
            else:
                raise InputError(f"an example must begin with `- `, got {line[:40]!r}")
    for name, origin in empty.items():
        if origin:
            collector.note(f"the intent {name!r}, which has no examples", origin=origin)


def _uncommented(file: DataFile) -> str:
    """Removes the comments, and keeps their line breaks."""

    def breaks(comment: re.Match[str]) -> str:
        if not comment[0].endswith("-->"):
            line = file.text.count("\n", 0, comment.start()) + 1
            raise InputError(f"{file.path}:{line}: the comment is never closed; end it with -->")
        return "\n" * comment[0].count("\n")

    return re.sub(r"(?s)<!--.*?(?:-->|\Z)", breaks, file.text)


READER = Reader(read_markdown, (".md",), resembles=resembles_markdown)
