"""Finds a problem's text, gold and options in a row, by the names of its columns."""

import ast
import json
import re
import warnings
from collections.abc import Collection, Mapping
from string import ascii_uppercase
from typing import Any

from configs.errors import UserError
from generation.grading.extract import last_box
from generation.problems.rows import Row, canonical

NAMES = {
    "problem": (
        *("problem", "question", "prompt", "problem_text", "question_text", "problem_statement"),
        *("raw_question", "utterance", "query", "input", "text"),
    ),
    "answer": (
        *("answer", "answers", "final_answer", "correct_answer", "gold", "gold_answer", "answer_key"),
        *(
            "ground_truth",
            "expected_answer",
            "expected",
            "target",
            "target_value",
            "parses",
            "label",
            "output",
        ),
    ),
    "id": ("id", "unique_id", "problem_id", "question_id", "qid", "uid"),
    "choices": ("choices", "options"),
    "subject": ("subject", "topic", "category", "type"),
    "level": ("level", "difficulty"),
    "group": ("group",),
}
_CONTEXT = ("body", "context", "passage", "instruction")
_OPTION_PREFIXES = ("", "option", "choice", "answer")
_OPTION_LABELS = (ascii_uppercase, tuple(str(n) for n in range(1, 27)))
_DESCRIPTION = re.compile(r'\(description (?:"(.*?)"|([^\s)]+))\)')
_TELLS_ANSWER = re.compile(r"answer(?!type|[a-z]$)|solution|rationale|explanation|correct|distractor|target|equation")
_SHEET_ERROR = re.compile(r"#(?:N/A|DIV/0!|NAME\?|NULL!|NUM!|REF!|VALUE!|ERROR!|#+)")


class Layout:
    """Reads our fields from rows; `columns` maps a field to the user's own name for it."""

    def __init__(self, columns: Mapping[str, str], reserved: Collection[str] = ()) -> None:
        self.mapped = {field: name for field, name in columns.items() if name}
        if unknown := sorted(self.mapped.keys() - NAMES.keys()):
            raise UserError(f"data.columns.{unknown[0]} is not a field. Use one of: {', '.join(NAMES)}.")
        self.option_columns = [name.strip() for name in self.mapped.get("choices", "").split(",")]
        # The usual names stay as a second choice: one mapping serves data.train, data.val and data.test.
        self.reserved = {canonical(name) for name in reserved}
        self.names = {field: tuple(n for n in NAMES[field] if canonical(n) not in self.reserved) for field in NAMES}
        self.names |= {field: (name, *self.names[field]) for field, name in self.mapped.items()}
        self._gold_names = {canonical(name) for name in self.names["answer"]}

    def header_names(self) -> list[str]:
        return [*self.names["problem"], *self.names["answer"], *self.names["id"]]

    def split_cells(self, row: Row) -> tuple[dict[str, Any], dict[str, Any]]:
        """The cells that a prompt may show, and the cells that tell the answer."""
        shown, gold = dict[str, Any](), dict[str, Any]()
        for name, value in row.cells.items():
            if (key := canonical(name)) not in self.reserved:
                (gold if key in self._gold_names or _TELLS_ANSWER.search(key) else shown)[name] = value
        return shown, gold

    def cell(self, row: Row, field: str) -> Any:
        """An empty cell stays empty: a column with a less likely name does not stand in for it."""
        name = row.column(*self.names[field])
        return row.get(name) if name else None

    def text(self, row: Row) -> str | None:
        value = self.cell(row, "problem")
        text = row.as_text(value["stem"] if isinstance(value, dict) and "stem" in value else value)
        if text is None or ("problem" in self.mapped and row.column(self.mapped["problem"])):
            return text
        if _has_placeholders(row):  # its question already holds the body
            numbers = {f"number{n}": _whole(x) for n, x in enumerate(str(row.get("numbers")).split())}
            return re.sub(r"number\d+", lambda match: numbers.get(match[0], match[0]), text)
        context = row.text(*_CONTEXT)
        if context and context not in text:
            return f"{context}{'.' if context[-1].isalnum() else ''} {text}"
        return text

    def answers(self, row: Row) -> tuple[str, ...]:
        found = [_final(text) for text in _listed(row, self.cell(row, "answer"))]
        if not found and (solution := row.text("solution")):
            final = _final(solution)
            # With no box or ####, only a solution of a few words can be the answer itself.
            found = [final] if final != solution or len(solution.split()) <= 4 else []
        if _has_placeholders(row):
            found = [_whole(answer) for answer in found]
        return tuple(dict.fromkeys(answer for answer in found if answer and not _SHEET_ERROR.fullmatch(answer)))

    def options(self, row: Row) -> dict[str, str]:
        """Each option's text, under the label that the gold may use for it."""
        question = self.cell(row, "problem")
        value = question.get("choices") if isinstance(question, dict) else self.cell(row, "choices")
        if len(self.option_columns) > 1 and row.column(*self.option_columns):
            value = [row.get(name) for name in self.option_columns]
        pairs = _option_columns(row) if value is None else _option_list(row, _parse_list(value))
        return {str(label).upper(): text for label, option in pairs if (text := row.as_text(option))}

    def level(self, row: Row) -> str | None:
        level = re.sub(r"(?i)^level\s+", "", self.note(row, "level") or "")
        return None if level in ("", "?") else _whole(level)

    def note(self, row: Row, field: str) -> str | None:
        """A field that only describes the problem, so that an odd value is no reason to stop."""
        value = self.cell(row, field)
        if isinstance(value, list | dict):
            return ", ".join(map(str, value))
        return value.strip() if isinstance(value, str) else row.as_text(value)


def _has_placeholders(row: Row) -> bool:
    """MAWPS and ASDiv write number0, number1... in the question, and list the values apart."""
    return row.get("numbers") is not None and "number0" in str(row.get("question"))


def _whole(number: str) -> str:
    return number.removesuffix(".0")


def _final(text: str) -> str:
    """The answer at the end of a worked solution; any other text is its own answer."""
    if marked := re.search(r"(?:^|\s)####(?!#)(.*)\Z", text):
        return marked[1].strip()
    return (last_box(text) or "").strip() if "\\boxed" in text or "\\fbox" in text else text


def _parse_list(value: Any) -> Any:
    """A list saved into a CSV cell, as JSON or as Python prints it; anything else is left alone."""
    if not isinstance(value, str) or re.search(r"""(?<!,)(?<=['"])\s+['"]""", value):
        return value  # Python would join the items of NumPy's ['a' 'b'] into one
    for parse in (json.loads, ast.literal_eval):
        try:
            with warnings.catch_warnings(action="ignore"):
                parsed = parse(value.strip())
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
        return parsed if isinstance(parsed, list | dict) else value
    return value


def _listed(row: Row, value: Any) -> list[str]:
    """Every accepted answer in a cell, however it is nested."""
    if isinstance(value, str) and value.startswith("(list"):  # WebQuestions
        return [re.sub(r"\\(.)", r"\1", quoted or bare) for quoted, bare in _DESCRIPTION.findall(value)]
    if isinstance(value, str) and re.match(r"""\s*\[\s*['"\]]""", value):  # but [1, 2] is an interval
        value = _parse_list(value)
    if isinstance(value, dict):
        entry = Row(row.where, value)
        if entry.text("answer_type") == "Value":  # WebQSP: dates and numbers have no entity name
            return _listed(row, entry.get("answer_argument"))
        keys = ("answers", "answer", "entity_name", "text", "value", "aliases")
        if entry.column(*keys):
            value = [entry.get(key) for key in keys]
    if isinstance(value, list):
        return [text for item in value for text in _listed(row, item)]
    return [text] if (text := row.as_text(value)) else []


def _option_columns(row: Row) -> list[tuple[str, Any]]:
    for prefix in _OPTION_PREFIXES:
        # answer1 and answer2 are more likely two right answers than two options.
        for labels in _OPTION_LABELS[: 2 if prefix in ("option", "choice") else 1]:
            if row.column(prefix + labels[0]) and row.column(prefix + labels[1]) and not row.column(prefix + "0"):
                present = labels[: next((n for n, x in enumerate(labels) if not row.column(prefix + x)), None)]
                return [(label, row.get(prefix + label)) for label in present]
    if row.column("option0", "choice0"):
        return [(label, row.get(f"option{n}", f"choice{n}")) for n, label in enumerate(ascii_uppercase)]
    return []


def _option_list(row: Row, value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, dict):
        if isinstance(value.get("text"), list):
            return list(zip(value.get("label") or ascii_uppercase, value["text"], strict=False))
        return list(value.items())
    if not isinstance(value, list) or len(value) > len(ascii_uppercase):
        raise UserError(
            f"{row.where}: cannot read the options {value!r:.60}. Give up to 26, "
            'as a list such as ["red", "blue"] or in columns named A, B, C.'
        )
    return [
        (item.get("label", letter), item.get("text", item)) if isinstance(item, dict) else (letter, item)
        for letter, item in zip(ascii_uppercase, value, strict=False)
    ]
