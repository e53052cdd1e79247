"""Reads the Markdown of Rasa 1: a heading such as `## intent:greet`, and a list under it."""

import re

from loras_keras.errors import InputError
from loras_keras.parsing.data.collector import Collector, NotDataError
from loras_keras.parsing.data.readers.rasa_items import SECTIONS, add_item, add_lookup_file
from loras_keras.parsing.data.readers.reader import DataFile, Reader
from loras_keras.parsing.data.text_files import split_lines

_SIGN = re.compile(rf"(?mi)^[ \t]*+##[ \t]*+(?:{'|'.join(SECTIONS)})[ \t]*+:")
_HEADING = re.compile(r"##\s*+(\w+)\s*+:(.*)")


def resembles_markdown(file: DataFile, collector: Collector) -> bool:
    return (file.suffix == ".md" and collector.labelled) or _SIGN.search(
        "\n".join(file.head)
    ) is not None


def read_markdown(file: DataFile, collector: Collector) -> None:
    path, section, name = file.path, None, ""
    if not _SIGN.search(file.text):
        raise NotDataError(f"{path}: has no heading `## intent:NAME` with examples under it")
    for number, line in enumerate(map(str.strip, split_lines(path, _uncommented(file))), 1):
        if heading := _HEADING.fullmatch(line):
            section, name = heading[1].lower(), heading[2].strip()
        elif line.startswith("##") and section:
            section = line
        if line.startswith("##") and section and section not in SECTIONS:
            expected = ", ".join(f"`## {known}:`" for known in SECTIONS)
            raise InputError(f"{path}:{number}: expected one of {expected}, got {line[:40]!r}")
        if not line or line.startswith("#") or section is None:
            continue  # a title, or a note above the first heading
        with collector.row(f"{path}:{number}"):
            if line[0] in "-*+":
                add_item(section, name, line[1:], collector)
            elif section == "lookup":
                add_lookup_file(name, line, path, collector)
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


READER = Reader(read_markdown, (".md",), resembles=resembles_markdown)
