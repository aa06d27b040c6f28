"""The one reader of users' tables: JSON Lines, JSON, CSV, TSV and Parquet."""

import csv
import io
import json
import re
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from configs.errors import UserError
from generation.problems.rows import Number, Row, canonical, is_empty

__all__ = ["Row", "read_rows"]

MAX_BYTES = 1_000_000_000
MAX_ROWS = 2_000_000
HEADER_LINES = 50
_SPACE = re.compile(r"[\s\ufeff]*")  # files joined with cat keep their byte-order marks
_QUOTING = 'Put a cell that holds a separator, quote or line break in quotes, and write its own quotes as "".'


class NoHeader(UserError):
    """No line near the top of the file names an expected column."""


def read_rows(path: Path, expect: Collection[str]) -> list[Row]:
    """The rows that are not empty. Any of the column names in `expect` marks the header line."""
    _check_file(path)
    reader = READERS.get(path.suffix.lower())
    if reader is None:
        raise UserError(
            f"{path}: cannot read {path.suffix or 'a file with no suffix'}. Save it as CSV (UTF-8), TSV, "
            "JSON Lines, JSON or Parquet, with the suffix .csv, .tsv, .jsonl, .json or .parquet."
        )
    rows = list(islice(reader(path, [canonical(name) for name in expect]), MAX_ROWS + 1))
    _check_size(path, len(rows), MAX_ROWS, "rows")
    return [row for row in rows if not all(map(is_empty, row.cells.values()))]


def read_text(path: Path) -> str:
    """The file as text, with every line ending turned into a line feed."""
    _check_file(path)
    fix = 'this is not UTF-8 text. Save the file as UTF-8 (in Excel, "CSV UTF-8").'
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}, line {line}: {fix}") from None
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}. Check that you may read the file.") from None
    if "\0" in text:
        raise UserError(f"{path}: {fix}")
    return text


def _check_file(path: Path) -> None:
    try:
        size = path.stat().st_size
    except (FileNotFoundError, NotADirectoryError):
        raise UserError(f"{path}: no such file. Check the path; relative ones start at {Path.cwd()}.") from None
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}. Check the path and that you may read it.") from None
    if path.is_dir():
        raise UserError(f"{path} is a folder. Name a file in it.")
    _check_size(path, size, MAX_BYTES, "bytes")


def _check_size(path: Path, size: int, limit: int, unit: str) -> None:
    if size > limit:
        raise UserError(f"{path} is over the limit of {limit:,} {unit}. Split it, or save a part of it.")


def _read_json(path: Path, expect: list[str]) -> Iterator[Row]:
    """Reads by content, because .json files often hold JSON Lines, and the reverse."""
    for line, value in _json_values(path):
        if isinstance(value, dict) and not any(canonical(key) in expect for key in value):
            tables = [v for v in value.values() if isinstance(v, list) and v and isinstance(v[0], dict)]
            if len(tables) == 1 and path.suffix.lower() == ".json":  # {"data": [...]}
                value = tables[0]
        if isinstance(value, list) and line == 0:
            places = [(f"{path}, row {n}", item) for n, item in enumerate(value, 1) if item is not None]
        else:
            places = [(f"{path}, line {line or 1}", value)]
        for where, item in places:
            if not isinstance(item, dict):
                raise UserError(f'{where}: found {item!r:.40}. Write each row as {{"column": value, ...}}.')
            yield Row(where, item)


def _json_values(path: Path) -> Iterator[tuple[int, Any]]:
    """Each top-level value with its first line, or with 0 for a value that is the whole file."""
    text = read_text(path).rstrip()
    decoder = json.JSONDecoder(parse_float=Number)
    line, start, end = 1, 0, 0
    while (space := _SPACE.match(text, end)) and space.end() < len(text):
        line += text.count("\n", start, space.end())
        start, first = space.end(), end == 0
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            # A row that lacks its closing brace is noticed only on the next line.
            at = line if text.startswith('{"', start) and path.suffix.lower() != ".json" else error.lineno
            fix = "Double every LaTeX backslash." if "escape" in error.msg else "Check quotes, commas and braces."
            raise UserError(f"{path}, line {at}: not valid JSON ({error.msg}). {fix}") from None
        except (ValueError, RecursionError):
            raise UserError(f"{path}, line {line}: a value is too long or deep. Write it as text.") from None
        yield 0 if first and end == len(text) else line, value


def _read_delimited(path: Path, expect: list[str]) -> Iterator[Row]:
    text = read_text(path)
    if not text.strip():
        return
    csv.field_size_limit(MAX_BYTES)
    lines = io.StringIO(text).readlines()
    top, separator = _find_header(path, lines[:HEADER_LINES], expect)
    (header_at, header), *records = _records(path, lines, top, separator)
    names = [name.strip() for name in header]
    keys = [canonical(name) for name in names]
    for name, key in zip(names, keys, strict=True):
        if key in expect and keys.count(key) > 1:
            raise UserError(f"{header_at}: two columns are named {name!r}. Rename or delete one.")
    width = max(n for n, name in enumerate(names, 1) if name)
    # Empty cells past the last column are harmless only when they are not one row's own doing.
    same_width = len({len(cells) for _, cells in records}) == 1
    for where, cells in records:
        fits = len(cells) in (width, len(names)) or (same_width and len(cells) > width)
        if not fits or any(cell.strip() for cell in cells[width:]):
            raise UserError(
                f"{where}: {len(cells)} cell(s) separated by {separator!r}, but the header has {width}. "
                f"Give each row one cell for each column, and delete notes. {_QUOTING}"
            )
        if [cell.strip() for cell in cells] != names:  # joined files repeat the header
            yield Row(where, {n: c for n, c in zip(names, cells, strict=False) if n}, separator == ";")


def _find_header(path: Path, lines: list[str], expect: list[str]) -> tuple[int, str]:
    """The line and separator that give the most expected names; a title may hold one of them too."""
    stated = re.match(r'"?sep=(.)"?\s*$', lines[0], re.IGNORECASE)
    separators = stated[1] if stated else "\t,;|" if path.suffix.lower() == ".tsv" else ",;\t|"
    scores = {}
    for number, line in enumerate(lines):
        for separator in separators:
            cells = {canonical(c) for c in next(csv.reader([line], delimiter=separator, skipinitialspace=True))}
            if found := len(cells.intersection(expect)):
                scores[number, separator] = (found, len(cells - {""}))
    if not scores:
        raise NoHeader(
            f"{path}, line 1: no header with a column such as {', '.join(expect[:3])}; "
            f"the file starts with {lines[0].strip()[:80]!r}. Name the columns in the first line."
        )
    return max(scores, key=scores.__getitem__)


def _records(path: Path, lines: list[str], top: int, separator: str) -> Iterator[tuple[str, list[str]]]:
    reader = csv.reader(lines[top:], delimiter=separator, skipinitialspace=True, strict=True)
    line = top + 1
    try:
        for count, cells in enumerate(reader):
            _check_size(path, count, MAX_ROWS, "rows")
            if any(cell.strip() for cell in cells):
                yield f"{path}, line {line}", cells
            line = top + reader.line_num + 1
    except csv.Error:
        raise UserError(f"{path}, line {line}: a quote is not closed where its cell ends. {_QUOTING}") from None


def _read_parquet(path: Path, expect: list[str]) -> Iterator[Row]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            _check_size(path, file.metadata.num_rows, MAX_ROWS, "rows")
            table = file.read()
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"{path}: not a readable Parquet file ({error}). Export it again.") from None
    yield from arrow_rows(str(path), table)


def arrow_rows(name: str, table: Any) -> Iterator[Row]:
    """The rows of an Arrow table, with dates and decimals as text."""
    for index, field in enumerate(table.schema):
        if str(field.type) == "float":  # widened directly, a 32-bit 0.1 becomes 0.10000000149
            table = table.set_column(index, field.name, table[index].cast("string").cast("double"))
    for number, cells in enumerate(table.to_pylist(), 1):
        yield Row(f"{name}, row {number}", json.loads(json.dumps(cells, default=str)))


READERS = {
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), _read_json),
    **dict.fromkeys((".csv", ".tsv", ".txt"), _read_delimited),
    ".parquet": _read_parquet,
}
