"""Tables as text."""

from collections.abc import Iterable, Sequence

Row = Sequence[object]


def markdown_table(header: Row, rows: Iterable[Row]) -> str:
    """Returns the table without a last line break. A cell that is `None` stays empty."""
    cells = ([cell.replace("|", r"\|") for cell in _texts(row)] for row in (header, *rows))
    first, *lines = (f"| {' | '.join(row)} |" for row in cells)
    return "\n".join([first, "|---" * len(header) + "|", *lines])


def aligned_table(header: Row, rows: Iterable[Row]) -> str:
    """Returns the table in padded columns, for a terminal."""
    cells = [_texts(row) for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def _texts(row: Row) -> list[str]:
    return ["" if cell is None else str(cell) for cell in row]
