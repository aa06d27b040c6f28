"""Reads the table in an Excel workbook, with each cell as the text that was typed into it."""

import datetime
import io
import logging
import re
import warnings
import zipfile
from collections.abc import Iterator
from itertools import islice
from typing import Any

from configs.errors import UserError
from generation.problems.grids import HEADER_LINES, NoHeader, Record, find_header, named_rows
from generation.problems.rows import Row, SheetNumber, Skip

log = logging.getLogger("parasolve")


def workbook_rows(name: str, content: bytes, expect: list[str] | None, max_bytes: int, skip: Skip) -> Iterator[Row]:
    """The rows of the visible sheet whose header has the most expected names; the first of them if they tie."""
    import openpyxl

    try:
        if sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist()) > max_bytes:
            raise UserError(f"{name} is over the limit of {max_bytes:,} bytes when unpacked. Save a part of it.")
        with warnings.catch_warnings(action="ignore"):  # openpyxl warns of styles and extensions that it drops
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            sheet, top = _find_table(name, sheets, expect)
            yield from named_rows(islice(_records(name, sheet), top, None), expect, "", skip)
    except UserError:
        raise
    except Exception as error:  # zipfile, the XML parser and openpyxl each have their own
        raise UserError(
            f"{name}: not a readable Excel workbook ({error}). Save it again as .xlsx, without a password."
        ) from None


def _find_table(name: str, sheets: list[Any], expect: list[str] | None) -> tuple[Any, int]:
    """The sheet to read, and how many of its filled rows stand above the header."""
    heads = [[cells for _, cells in islice(_records(name, sheet), HEADER_LINES)] for sheet in sheets]
    filled = [(sheet, head) for sheet, head in zip(sheets, heads, strict=True) if head]
    if expect is None or not filled:
        return filled[0][0] if filled else sheets[0], 0
    tables = [(found[0][0], sheet, found[1]) for sheet, head in filled if (found := find_header(head, expect))]
    if not tables:
        raise NoHeader(f"{name}, row 1", expect, ", ".join(filled[0][1][0]))
    _, sheet, top = max(tables, key=lambda table: table[0])
    if others := [other.title for names, other, _ in tables if other is not sheet and names > 1]:
        log.warning("%s: only the sheet %r is read, not %s. Save each as a file of its own.", name, sheet.title, others)
    return sheet, top


def _records(name: str, sheet: Any) -> Iterator[Record]:
    sheet.reset_dimensions()  # some programs record a wrong size, and the rest of the sheet would be lost
    for number, cells in enumerate(sheet.iter_rows(), 1):
        texts = [_typed(cell) for cell in cells]
        while texts and not texts[-1].strip():
            texts.pop()
        if texts:
            yield f"{name}, row {number}", texts


def _typed(cell: Any) -> str:
    """A spreadsheet stores 25% as 0.25 and 1/2 as a date. The cell's format tells which it was."""
    value = cell.value
    if value is None or isinstance(value, str | bool):
        return "" if value is None else str(value).replace("_x000D_", "")
    style = re.sub(r'"[^"]*"|\[[^\]]*\]|\\.', "", cell.number_format or "").lower()
    if isinstance(value, datetime.datetime):
        if "y" not in style or "d" not in style:
            return f"{value.day}-{value:%b}" if "d" in style else f"{value:%b-%y}"
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, datetime.time | datetime.timedelta):
        return re.sub(r"^0(?=\d)|(?<=:\d\d):00$", "", str(value))
    if not isinstance(value, int | float):
        return str(value)
    if abs(value) >= 1e15:  # a spreadsheet keeps 15 digits, so show that the rest are gone
        return f"{value:.5E}"
    if "%" in style:
        return SheetNumber(f"{value * 100:.15g}%")
    return SheetNumber(f"{value:.15g}".zfill(len(style) if set(style) == {"0"} else 0))
