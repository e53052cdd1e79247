"""Finds the header of a table and reads the rows under it, for text files and workbooks."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from loras_keras.errors import InputError
from loras_keras.parsing.data.collector import (
    KEPT_AS_TEXT,
    SHIFTED,
    Collector,
    NotDataError,
    brief,
    capped,
)
from loras_keras.parsing.data.columns import (
    Roles,
    check_one_text,
    find_roles,
    has_utterance,
    is_complete,
    is_usual_name,
    normalised,
)
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.records import add_record

_COUNT = re.compile(r"[\d\s.,%]+")


class Header(NamedTuple):
    row: int  # counted from 1; in a table without a header, the line above its first row
    names: Sequence[str]
    roles: Roles
    separator: str = ""


class NotText(str):
    """Stands for a cell that cannot be read as text, and says why."""


def find_header(
    rows: Iterable[tuple[int, Sequence[str], str]], collector: Collector
) -> Header | None:
    """Finds the header under any title. A row may come several times, split at each separator."""
    header, first_filled = None, None
    for number, cells, separator in rows:
        roles = find_roles(cells, collector.columns)
        if header and number > header.row + 1:
            break
        filled = [normalised(cell) for cell in cells if cell.strip()]
        first_filled = first_filled or (number if filled else None)
        is_lone_cell = len(filled) == 1 and number != first_filled
        if is_lone_cell and not (collector.columns or "utterance" in filled[0]):
            continue  # in a list of utterances, "question" is one of them
        # A title such as "Utterances, intents" yields to a header right under it.
        is_better = not header or len(roles) > (1 if number > header.row else len(header.roles))
        if is_complete(roles, collector.labelled) and is_better:
            header = Header(number, cells, roles, separator)
    return header


def missing_header(rows: Sequence[Sequence[str]], collector: Collector) -> str:
    """Says what the likeliest of a table's first rows lacks."""
    columns = collector.columns
    names = max(rows, key=lambda row: (len(find_roles(row, columns)), sum(map(bool, row)) > 1))
    roles = find_roles(names, columns)
    lacking = []
    if not has_utterance(roles):
        lacking.append(f"`{columns.get('utterance') or 'utterance'}`")
    if collector.labelled and not roles.keys() & {"intent", "tree"}:
        named = columns.get("intent") or columns.get("tree")
        lacking.append(f"`{named}`" if named else "`intent` or `tree`")
    shown = ", ".join(capped([f"{name.strip()[:30]!r}" for name in names if name.strip()], 6))
    return (
        f"found no header with a column {' and a column '.join(lacking or ['`utterance`'])}, only "
        f"{shown or 'blank cells'}; add a header, or name its columns with --column ROLE=NAME"
    )


def add_rows(
    place: str, header: Header, rows: Iterable[tuple[int, Sequence[str]]], collector: Collector
) -> None:
    """Reads the numbered rows under a header. `place` is the file or the sheet."""
    _check_names(f"{place}:{header.row}", header, collector)
    roles, width = header.roles, len(header.names)
    last_needed = max(index for role, index in roles.items() if role not in ("split", "spans"))
    unnamed = [index for index, name in enumerate(header.names) if not name.strip()]
    names = [normalised(name) for name in header.names]
    progress, after_label = collector.progress, roles.get("intent", width) + 1
    beside: list[tuple[Example, str]] = []
    for number, cells in rows:
        if not "".join(cells).strip():
            continue
        if _repeats_header(f"{place}:{number}", cells, names, header, collector):
            continue
        with collector.row(f"{place}:{number}"):
            extra_text = "".join(cells[width:]).strip()
            if header.separator and (len(cells) <= last_needed or extra_text):
                raise InputError(
                    f"expected {width} columns separated by {header.separator!r}, "
                    f"found {len(cells)}"
                )
            if extra_text or any(cells[index].strip() for index in unnamed if index < len(cells)):
                collector.note("columns without a name")
            fields = {}
            for role, index in roles.items():
                cell = cells[index] if index < len(cells) else ""
                if isinstance(cell, NotText):
                    raise InputError(f"the {role} {cell}")
                fields[role] = cell if role == "utterance" and "spans" in roles else cell.strip()
            add_record(fields, collector)
            if after_label < len(cells) and after_label not in roles.values() and header.separator:
                beside.append((collector.examples[-1], cells[after_label].strip()))
    added = collector.examples[progress[0] :]
    _note_shifted(added, beside, collector)
    text_name = names[roles["utterance"]] if "utterance" in roles else "utterance"
    is_named = text_name in ("utterance", "text") or "utterance" in collector.columns
    if added and not is_named and all(_COUNT.fullmatch(row.utterance) for row in added):
        collector.go_back(progress)
        raise NotDataError(
            f"{place}:{header.row}: the column {text_name!r} holds only numbers, as a table of "
            f"counts does; if they are utterances, pass --column utterance={text_name}"
        )


def note_shifted(utterance: str, after: str, origin: str, collector: Collector) -> None:
    collector.note(f"{brief(utterance, 35)!r}, then {brief(after, 30)!r}", SHIFTED, origin)


def _note_shifted(
    added: list[Example], beside: list[tuple[Example, str]], collector: Collector
) -> None:
    """Finds the rows whose intent no other has, and whose next cell is a common intent."""
    counts = Counter(row.tree.name for row in added)
    for row, cell in beside:
        if counts[row.tree.name] == 1 and counts[cell] > 1:
            note_shifted(row.utterance, row.tree.name, row.origin, collector)


def _repeats_header(
    origin: str, cells: Sequence[str], names: list[str], header: Header, collector: Collector
) -> bool:
    """Refuses a second header that differs, since the rows under it may be in another order."""
    used = (cells[index] for index in header.roles.values() if index < len(cells))
    if not any(map(is_usual_name, used)) and normalised(cells[0][:40]) not in names:
        return False
    row_names = [normalised(cell) for cell in cells]
    if row_names == names:
        return True
    roles = find_roles(cells, collector.columns)
    if sorted(row_names) == sorted(names) or (
        len(roles) > 1 and is_complete(roles, collector.labelled) and roles != header.roles
    ):
        raise InputError(
            f"{origin}: the header comes again, in another order; put the rows from here on into "
            "a sheet or a file of their own"
        )
    if len(roles) > 1 and roles == header.roles:
        collector.note(
            f"the row {', '.join(cells)!r}, which looks like a header", KEPT_AS_TEXT, origin
        )
    return False


def _check_names(origin: str, header: Header, collector: Collector) -> None:
    names = [normalised(name) for name in header.names]
    collector.columns_seen.update(names)
    try:
        check_one_text(header.names, header.roles, collector.columns)
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None
    for index, name in enumerate(names):
        if index not in header.roles.values():
            if name:
                collector.note(f"the column {header.names[index].strip()!r}", origin=origin)
        elif names.count(name) > 1:
            raise InputError(f"{origin}: two columns are named {name!r}")
