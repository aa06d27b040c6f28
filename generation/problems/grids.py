"""Turns a grid of cells, as a CSV file or a sheet holds it, into rows under the names in its header."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise

from configs.errors import UserError
from generation.problems.rows import Row, Skip, canonical, refuse

HEADER_LINES = 50
_QUOTING = 'Put a cell that holds a separator, quote or line break in quotes, and write its own quotes as "".'

Record = tuple[str, list[str]]  # where a line of the grid is, and its cells


class NoHeader(UserError):
    """No line near the top of the file names an expected column."""

    def __init__(self, where: str, expect: list[str], start: str) -> None:
        super().__init__(
            f"{where}: no header with a column such as {', '.join(expect[:3])}; "
            f"the file starts with {start.strip()[:80]!r}. Name the columns in the first line."
        )


def find_header(lines: Sequence[Sequence[str]], expect: list[str]) -> tuple[tuple[int, int], int] | None:
    """The score and the index of the line with the most expected names. A title may hold one of them too."""
    best = None
    for number, cells in enumerate(lines):
        names = {canonical(cell) for cell in cells} - {""}
        found = len(names.intersection(expect))
        # In a file with no header, a word such as "output" may be an option: a question precedes it, a letter follows.
        is_data = len(cells) > 3 and len(cells[0].split()) > 1 and len(cells[-1]) == 1 and not {"a", "b"} <= names
        if found and not is_data and (best is None or (found, len(names)) > best[0]):
            best = (found, len(names)), number
    return best


def named_rows(records: Iterator[Record], expect: list[str] | None, separator: str, skip: Skip) -> Iterator[Row]:
    """The rows under the first record, which is the header unless `expect` is None. A sheet has no `separator`."""
    if (first := next(records, None)) is None:
        return
    names = [name.strip() for name in first[1]]
    counted = list(filter(None, names))  # pandas names the columns 0, 1, 2 where it was given no names
    if expect is None and (len(counted) < 2 or counted != [str(n) for n in range(len(counted))]):
        names, records = [str(n) for n in range(1, len(names) + 1)], chain([first], records)
    keys = [canonical(name) for name in names]
    for name, key in zip(names, keys, strict=True):
        if key in (expect or ()) and keys.count(key) > 1:
            raise UserError(f"{first[0]}: two columns are named {name!r}. Rename or delete one.")
    width = max(n for n, name in enumerate(names, 1) if name)
    # Empty cells past the last column are harmless only when they are not one row's own doing.
    head = list(islice(records, HEADER_LINES))
    padded = len(head[0][1]) if len({len(cells) for _, cells in head}) == 1 else 0
    for (where, cells), (is_followed, _) in pairwise(chain(head, records, [("", [])])):
        if not separator:  # a note beside a sheet's table shifts no cell
            cells = (cells + [""] * width)[:width]
        fits = len(cells) in (width, len(names)) or width < len(cells) == padded
        if not fits or "".join(cells[width:]).strip():
            # After a short line, the next may be the rest of a broken row and only look whole.
            (refuse if len(cells) < width and is_followed else skip)(
                UserError(
                    f"{where}: {len(cells)} cell(s) separated by {separator!r}, but the table has {width} columns. "
                    f"Give each row one cell for each column, and delete notes. {_QUOTING}"
                )
            )
        elif expect is None or list(map(str.strip, cells)) != names[: len(cells)]:  # joined files repeat the header
            named = dict(zip(names, cells, strict=False))
            named.pop("", None)
            yield Row(where, named, separator == ";")


def delimited_rows(name: str, text: str, expect: list[str] | None, tabs_first: bool, skip: Skip) -> Iterator[Row]:
    """The rows of a CSV or TSV file, with whichever separator gives the best header."""
    if not text.strip():
        return
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    lines = io.StringIO(text).readlines()
    stated = re.match(r'"?sep=(.)"?\s*$', lines[0], re.IGNORECASE)
    separators = stated[1] if stated else "\t,;|" if tabs_first else ",;\t|"
    head = lines[:HEADER_LINES]
    if expect is None:
        top = int(bool(stated))
        # A comma is the likeliest of them to be part of the text, so it loses a tie.
        separator = max(stated[1] if stated else "\t;|,", key=lambda one: _even_lines(_cells(head[top:], one)))
    else:
        headers = [
            (found[0], -found[1], -rank)
            for rank, one in enumerate(separators)
            if (found := find_header([next(_cells([line], one), []) for line in head], expect))
        ]
        if not headers:
            raise NoHeader(f"{name}, line 1", expect, lines[0])
        _, line, rank = max(headers)
        top, separator = -line, separators[-rank]
    yield from named_rows(_records(name, lines, top, separator), expect, separator, skip)


def _cells(lines: list[str], separator: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _even_lines(lines: Iterable[list[str]]) -> int:
    """How many lines have several cells and as many as the first line has."""
    widths = [len(cells) for cells in lines if cells] or [0]
    return widths.count(widths[0]) * (widths[0] > 1)


def _records(name: str, lines: list[str], top: int, separator: str) -> Iterator[Record]:
    reader = csv.reader(lines[top:], delimiter=separator, skipinitialspace=True, strict=True)
    line = top + 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield f"{name}, line {line}", cells
            line = top + reader.line_num + 1
    except csv.Error:
        raise UserError(f"{name}, line {line}: a quote is not closed where its cell ends. {_QUOTING}") from None
