"""A row of a table: where it came from, and its cells found by name and read as text."""

import logging
import math
import re
import unicodedata
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Any

from configs.errors import UserError

# JSON reads \frac as a form feed and "rac". Tabs and line breaks also occur in honest text,
# so they count only before the rest of a LaTeX command, and the shortest ones only inside $...$.
_LOST_BACKSLASH = re.compile(
    r"[\f\b][a-z]+|\t(?:imes|heta|riangle|frac|ilde|ext(?:bf|it|rm)?(?=\{))(?![a-z])"
    r"|\r(?:ight(?:arrow)?|angle|floor|ceil|ho)(?![a-z])"
)
_LOST_IN_FORMULA = re.compile(r"(?:\t(?:an|anh|o|au)|\n(?:eq?|u|ot|otin|abla|mid))(?![a-z])(?=[^$\n]*\$)")
_ESCAPES = {"\f": "f", "\b": "b", "\t": "t", "\r": "r", "\n": "n"}
# Round thousands are left out: nobody writes the number one as 1,000.
_DECIMAL_COMMA = re.compile(r"[-+]?[\d.]+,(?!000$)\d+(?:[eE][-+]?\d+| ?%)?")


class Number(float):
    """A JSON number that remembers its digits, of which a float holds only about sixteen."""

    def __init__(self, digits: str) -> None:
        self.digits = digits


@lru_cache(maxsize=4096)
def canonical(name: str) -> str:
    return re.sub(r"[\s_\-\ufeff]+", "", name).casefold()


def is_empty(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or value in ([], {}) or (isinstance(value, float) and math.isnan(value))


@dataclass(frozen=True)
class Row:
    """`cells` keeps the file's own column names and values, so that it can be written back."""

    where: str
    cells: dict[str, Any]
    semicolons: bool = False

    @cached_property
    def _by_name(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for name, value in self.cells.items():
            if is_empty(found.get(canonical(name))):
                found[canonical(name)] = value
        return found

    def column(self, *names: str) -> str | None:
        """The first of `names` that the row has, even if its cell is empty."""
        return next((name for name in names if canonical(name) in self._by_name), None)

    def get(self, *names: str) -> Any:
        """The first cell among `names` that is not empty, exactly as it was read."""
        values = (self._by_name.get(canonical(name)) for name in names)
        return next((value for value in values if not is_empty(value)), None)

    def text(self, *names: str) -> str | None:
        return self.as_text(self.get(*names))

    def as_text(self, value: Any) -> str | None:
        """A value from this row as stripped text. Refuses what is damaged or could mean two things."""
        if is_empty(value):
            return None
        if isinstance(value, list | dict):
            raise UserError(f"{self.where}: expected one value but found {value!r:.60}. Give it as text.")
        if isinstance(value, float):
            number = Decimal(getattr(value, "digits", repr(value)))
            return re.sub(r"\.0+$", "", f"{number:f}") if abs(number.adjusted()) < 400 else str(number)
        text = unicodedata.normalize("NFC", str(value)).replace("\r\n", "\n").replace("\xa0", " ")
        if lost := _lost_command(text):
            message = (
                f"{self.where}: \\{lost} was written with one backslash and became a control character. "
                f"In JSON, double every LaTeX backslash: \\\\{lost}."
            )
            if "\\" not in text:
                raise UserError(message)
            # Its other LaTeX is whole, so this is one slip, as in MATH itself, and not how the file was made.
            logging.getLogger("parasolve").warning(message)
        text = text.strip()
        if self.semicolons and _DECIMAL_COMMA.fullmatch(text):
            raise UserError(
                f"{self.where}: in a file separated by semicolons, the comma in {text} may be a decimal "
                "comma. Write decimals with a point (2.5), thousands with no comma (2500), "
                "and lists with a space (2, 5)."
            )
        return text


def _lost_command(text: str) -> str | None:
    in_formula = (m for m in _LOST_IN_FORMULA.finditer(text) if _opens_formula(text[: m.start()]))
    match = _LOST_BACKSLASH.search(text) or next(in_formula, None)
    return _ESCAPES[match[0][0]] + match[0][1:] if match else None


def _opens_formula(before: str) -> bool:
    return before.count("$") % 2 == 1 and "$" in before.rpartition("\n")[2]
