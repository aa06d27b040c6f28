"""Loads the problems that a source names, with their kind and ids."""

import hashlib
import logging
import os
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple, cast, get_args

from configs.data import Data
from configs.errors import UserError
from generation.problems.choices import gold_letters
from generation.problems.layouts import Layout
from generation.problems.problem import Kind, Problem
from generation.problems.rows import Row
from generation.problems.sources import Part, source_rows

MAX_CHARACTERS = 100_000
_SLICE = re.compile(r"(.+)\[\s*(-?\d+)?\s*:\s*(-?\d+)?\s*(?::\s*([1-9]\d*)?\s*)?\]")
_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_SHEET_DATE = re.compile(rf"\d\d?-{_MONTH}|{_MONTH}-\d\d")
_SHEET_ROUNDED = re.compile(r"-?\d\.\d{4,5}E\+\d\d")
log = logging.getLogger("parasolve")


class _Entry(NamedTuple):
    where: str
    problem: Problem
    id_given: bool


def source_of(data: Data, part: Part) -> str | None:
    """The bundled sample brings its own three parts."""
    return getattr(data, part) or ("sample" if data.train == "sample" and not (data.labels or data.pairs) else None)


def load_part(data: Data, part: Part, *, need_gold: bool = True) -> list[Problem]:
    source = source_of(data, part)
    if source is None:
        raise UserError(f"This command reads data.{part}. Set it to a file, a benchmark or a Hub id.")
    return load_problems(source, part, columns=data.columns, kind=data.kind, need_gold=need_gold)


def load_problems(
    source: str, part: Part, *, columns: Mapping[str, str] = {}, kind: str = "auto", need_gold: bool = True
) -> list[Problem]:
    """`source` is a file, benchmark or Hub id with an optional [slice], or several joined by +."""
    if kind not in ("auto", *get_args(Kind)):
        raise UserError(f"data.kind={kind} is not a kind. Use one of: auto, {', '.join(get_args(Kind))}.")
    layout = Layout(columns)
    entries = []
    for name, window in _pieces(source):
        rows = source_rows(name, part, layout)
        _check_columns(name, rows, layout, need_gold)
        found = _unique_ids(_entries(rows, layout, kind))
        if window:
            # Taken before problems without gold are skipped, so that a slice always means the same rows.
            size, found = len(found), _slice(found, window)
            if not found:
                raise UserError(f"{source}: the slice takes none of the {size:,} problems in {name}. Widen it.")
        entries += found
    entries = _unique_ids(entries)
    return [entry.problem for entry in (_with_gold(source, entries) if need_gold else entries)]


def problems_from_rows(
    rows: list[Row], *, columns: Mapping[str, str], kind: str, need_text: bool = True, reserved: Collection[str] = ()
) -> list[Problem]:
    """One problem for each row, in order. A row with no usable gold has no answers, and ids may repeat.

    The columns named in `reserved` are the caller's own, and are read neither as the problem nor as its gold.
    """
    return [entry.problem for entry in _entries(rows, Layout(columns, reserved), kind, need_text)]


def typed_problem(text: str, kind: str, choices: Sequence[str] = (), columns: Mapping[str, Any] = {}) -> Problem:
    """A problem that comes from a person or a program, not from a file."""
    if not text.strip() or len(text) > MAX_CHARACTERS:
        raise UserError(f"A problem must have from 1 to {MAX_CHARACTERS:,} characters, not {len(text.strip()):,}.")
    # Without separate options, a multiple-choice question is one with a short answer.
    known = "choice" if choices else "math" if kind in ("auto", "math") else "qa"
    return Problem("problem", text.strip(), choices=tuple(choices), kind=cast(Kind, known), columns=dict(columns))


def _pieces(source: str) -> list[tuple[str, slice | None]]:
    whole = _sliced(source.strip())
    if os.path.isfile(os.path.expanduser(whole[0])):  # noqa: PTH111, PTH113 (a file's name may hold a +)
        return [whole]
    return [_sliced(piece.strip()) for piece in source.split("+")]


def _sliced(piece: str) -> tuple[str, slice | None]:
    if match := _SLICE.fullmatch(piece):
        return match[1].strip(), slice(*(int(bound) if bound else None for bound in match.groups()[1:]))
    if piece.endswith("]"):
        raise UserError(f"{piece}: cannot read the slice. Write it as [:100], [100:] or [100:200].")
    return piece, None


def _check_columns(name: str, rows: list[Row], layout: Layout, need_gold: bool) -> None:
    if not rows:
        raise UserError(f"{name} holds no problems. Add rows with a problem and an answer.")
    has = ", ".join(rows[0].cells)[:200]
    needed = {"problem": layout.names["problem"]}
    if need_gold:
        needed["answer"] = (*layout.names["answer"], "solution")
    for field, names in needed.items():
        if not any(row.column(*names) for row in rows):
            raise UserError(
                f"{rows[0].where}: no column named {names[0]!r}; the columns are: {has}. "
                f"Rename one, or set data.columns.{field}=NAME."
            )
    for field, column in layout.mapped.items():
        if not any(row.column(*column.split(",")) or row.column(column) for row in rows):
            log.warning("%s has no column %r (data.columns.%s); trying the usual names.", name, column, field)


def _entries(rows: list[Row], layout: Layout, kind: str, need_text: bool = True) -> list[_Entry]:
    texts = [_text(row, layout) if need_text else layout.text(row) or "" for row in rows]
    answers = [layout.answers(row) for row in rows]
    options = [layout.options(row) if kind in ("auto", "choice") else {} for row in rows]
    if kind == "auto":
        kind = "choice" if any(options) else kind_of_answers(answers)
    if kind == "choice":
        if not need_text:  # saved replies may give only the right letter
            options = [found or {letter: letter for letter in "ABCDEFGHIJ"} for found in options]
        answers = gold_letters(list(zip(rows, options, answers, strict=True)))
    subjects = _one_spelling([layout.note(row, "subject") for row in rows])
    entries = []
    for row, text, gold, choices, subject in zip(rows, texts, answers, options, subjects, strict=True):
        if kind == "math" and gold:
            _check_for_sheet_damage(row, gold[0])
        given = layout.note(row, "id")
        level = layout.level(row)
        name = given or _digest("\n".join((text, *choices.values())))[:12]
        problem = Problem(
            *(name, text, gold, tuple(choices.values()), subject, level, cast(Kind, kind)),
            layout.note(row, "group") or None,
            *layout.split_cells(row),
        )
        entries.append(_Entry(row.where, problem, bool(given)))
    return entries


def _check_for_sheet_damage(row: Row, gold: str) -> None:
    if _SHEET_DATE.fullmatch(gold):
        raise UserError(
            f"{row.where}: the answer {gold} may be a fraction turned into a date. "
            "Format the column as text and retype it; if it is a date, write it as in 2 May."
        )
    if _SHEET_ROUNDED.fullmatch(gold):
        raise UserError(
            f"{row.where}: the answer {gold} may be a long number that a spreadsheet rounded. "
            "Format the column as text and retype it in full; if it is exact, write it with a small e."
        )


def _text(row: Row, layout: Layout) -> str:
    text = layout.text(row)
    if text is None:
        raise UserError(f"{row.where}: the row has no problem text. Fill it in, or delete the row.")
    if len(text) > MAX_CHARACTERS:
        raise UserError(f"{row.where}: the problem is over the limit of {MAX_CHARACTERS:,} characters. Shorten it.")
    if re.search("[\ud800-\udfff]", text):
        raise UserError(f"{row.where}: the problem holds half of a \\u escape pair. Retype that character.")
    return text


def _one_spelling(names: list[str | None]) -> list[str | None]:
    """Algebra and algebra are one group in the results, under the commoner spelling."""
    spellings = {name.casefold(): name for name, _ in reversed(Counter(filter(None, names)).most_common())}
    return [name and spellings[name.casefold()] for name in names]


def kind_of_answers(answers: Sequence[tuple[str, ...]]) -> Kind:
    firsts = [gold[0] for gold in answers if gold]
    # "12 apples", "x^2" and "sqrt(2)" have letters but are mathematics.
    formula = re.compile(r"^[-+$€£]?\d|[\\^=]|\w\(")
    words = sum(bool(re.search(r"[^\W\d_]{2}", first)) and not formula.search(first) for first in firsts)
    return "qa" if words > len(firsts) / 2 else "math"


def _unique_ids(entries: list[_Entry]) -> list[_Entry]:
    taken: dict[str, str] = {}
    for where, problem, _ in (entry for entry in entries if entry.id_given):
        if problem.id in taken:
            raise UserError(
                f"{where}: the id {problem.id!r} is already used at {taken[problem.id]}. "
                "Give each problem its own id, or remove the id column."
            )
        taken[problem.id] = where
    # Repeats are numbered in order of content, so that reordering the file changes no id.
    result, repeats = list(entries), Counter[str]()
    made = [(_ordering(entry.problem), index) for index, entry in enumerate(entries) if not entry.id_given]
    for _, index in sorted(made):
        entry = entries[index]
        name = base = entry.problem.id
        while name in taken:
            repeats[base] += 1
            name = f"{base}-{repeats[base] + 1}"
        taken[name] = entry.where
        result[index] = entry._replace(problem=replace(entry.problem, id=name))
    return result


def _with_gold(source: str, entries: list[_Entry]) -> list[_Entry]:
    skipped = [entry.where for entry in entries if not entry.problem.answers]
    if len(skipped) == len(entries):
        raise UserError(
            f"{source}: no problem has a usable answer. Fill in the answers, "
            "or name their column with data.columns.answer=NAME."
        )
    if skipped:
        places = "; ".join(skipped[:3]) + ("; ..." if len(skipped) > 3 else "")
        log.warning("Skipped %d of %d problems with no usable answer: %s", len(skipped), len(entries), places)
    return [entry for entry in entries if entry.problem.answers]


def _ordering(problem: Problem) -> tuple[str, tuple[str, ...], str, str]:
    return problem.id, problem.answers, problem.subject or "", problem.level or ""


def _slice(entries: list[_Entry], window: slice) -> list[_Entry]:
    """A slice of the entries in a fixed shuffled order. A group goes wherever its first problem falls."""
    ranked = sorted(entries, key=lambda entry: _rank(entry.problem))
    wanted, taken = range(len(ranked))[window], list[_Entry]()
    for _, run in groupby(enumerate(ranked), key=lambda pair: pair[1].problem.group or pair[0]):
        members = list(run)
        if members[0][0] in wanted:
            taken += [entry for _, entry in members]
    return taken


def _rank(problem: Problem) -> tuple[str, str, str]:
    fingerprint = problem.fingerprint
    return _digest(problem.group) if problem.group else fingerprint, fingerprint, problem.id


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
