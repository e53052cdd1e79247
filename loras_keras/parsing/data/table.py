"""What tables share, in text and in workbooks: the header, and the rows under it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from loras_keras.errors import InputError
from loras_keras.parsing.data.collector import Collector, capped
from loras_keras.parsing.data.columns import Roles, find_roles, has_utterance, is_complete, plain
from loras_keras.parsing.data.records import add_record


class Header(NamedTuple):
    row: int  # counted from 1; the line above the first row, where a table needs no header
    names: Sequence[str]
    roles: Roles
    separator: str = ""


class NotText(str):
    """Stands for a cell that cannot be read as text, and says why."""


def find_header(
    rows: Iterable[tuple[int, Sequence[str], str]], collector: Collector
) -> Header | None:
    """Finds the header under any title. A row may come several times, split at each separator."""
    found, top = None, None
    for number, cells, separator in rows:
        roles = find_roles(cells, collector.columns)
        if found and number > found.row + 1:
            break
        filled = [plain(cell) for cell in cells if cell.strip()]
        top = top or (number if filled else None)
        if (
            len(filled) == 1
            and number != top
            and not (collector.columns or "utterance" in filled[0])
        ):
            continue  # in a list of utterances, "question" is one of them
        # A title such as "Utterances, intents" yields to a header right under it.
        is_better = not found or len(roles) > (1 if number > found.row else len(found.roles))
        if is_complete(roles, collector.labelled) and is_better:
            found = Header(number, cells, roles, separator)
    return found


def missing_header(rows: Sequence[Sequence[str]], collector: Collector) -> str:
    """Says what the likeliest of a table's first rows lacks."""
    names = max(rows, key=lambda r: (len(find_roles(r, collector.columns)), sum(map(bool, r)) > 1))
    roles = find_roles(names, collector.columns)
    lacking = []
    if not has_utterance(roles):
        lacking.append(f"`{collector.columns.get('utterance') or 'utterance'}`")
    if collector.labelled and not roles.keys() & {"intent", "tree"}:
        named = collector.columns.get("intent") or collector.columns.get("tree")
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
    needed = max(index for role, index in roles.items() if role not in ("split", "spans"))
    unnamed = [index for index, name in enumerate(header.names) if not name.strip()]
    names = [plain(name) for name in header.names]
    for number, cells in rows:
        if not "".join(cells).strip():
            continue
        if len(cells) == width and plain(cells[0][:40]) in names:  # the header again?
            again = [plain(cell) for cell in cells]
            if again == names:
                continue
            if sorted(again) == sorted(names):
                raise InputError(f"{place}:{number}: the header comes again, in another order")
        with collector.row(f"{place}:{number}"):
            beyond = "".join(cells[width:]).strip()
            if header.separator and (len(cells) <= needed or beyond):
                raise InputError(
                    f"expected {width} columns separated by {header.separator!r}, "
                    f"found {len(cells)}"
                )
            if beyond or any(cells[index].strip() for index in unnamed if index < len(cells)):
                collector.note("columns without a name")
            fields = {}
            for role, index in roles.items():
                cell = cells[index] if index < len(cells) else ""
                if isinstance(cell, NotText):
                    raise InputError(f"the {role} {cell}")
                fields[role] = cell if role == "utterance" and "spans" in roles else cell.strip()
            add_record(fields, collector)


def _check_names(origin: str, header: Header, collector: Collector) -> None:
    names = [plain(name) for name in header.names]
    collector.columns_found.update(names)
    for index, name in enumerate(names):
        if index not in header.roles.values():
            if name:
                collector.note(f"the column {header.names[index].strip()!r}", origin=origin)
        elif names.count(name) > 1:
            raise InputError(f"{origin}: two columns are named {name!r}")
