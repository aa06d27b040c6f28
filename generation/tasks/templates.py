"""Fills the placeholders of a user's prompt template. Every other brace stays text."""

import difflib
import json
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from configs.errors import UserError
from generation.problems.problem import Problem, is_json
from generation.problems.rows import canonical, is_empty

log = logging.getLogger("parasolve")

OWN_PLACEHOLDERS = ("problem", "choices", "rewordings")
# The first branch takes LaTeX, as in \boxed{answer} or x_{id}, where a column's name means no column.
_BRACES = re.compile(r"(?:\\[a-zA-Z]{2,}|[_^])(?:\{(?!(?:problem|choices|rewordings)\})[^{}]*\})+|\{([^{}\n]+)\}")
_WORD = re.compile(r"[\u3040-\u9fff]|\w(?:[\w/.:-]*\w)?")  # a path or an address is one word


def placeholders(template: str) -> Iterator[str]:
    return (match[1] for match in _BRACES.finditer(template) if match[1])


def fill(template: str, own: Mapping[str, str], columns: Mapping[str, Any]) -> str:
    """Fills the template in one pass, so that braces inside a problem or a cell are never filled in turn."""
    cells = {canonical(name): value for name, value in columns.items()}

    def value_of(match: re.Match[str]) -> str:
        if match[1] in own:
            return own[match[1]]
        if not match[1] or canonical(match[1]) not in cells:
            return match[0]
        cell = cells[canonical(match[1])]
        if is_empty(cell):
            return ""
        return cell.strip() if isinstance(cell, str) else json.dumps(cell, ensure_ascii=False)

    return _BRACES.sub(value_of, template)


def check_placeholders(
    template: str,
    where: str,
    problems: Sequence[Problem],
    defaults: Mapping[str, str | None],
    warned: set[tuple[str, str]],
) -> set[str]:
    """Refuses a template that shows the gold or needs a missing column, and gives the columns that it uses.

    `defaults` are values for problems that lack a column. A default of None means that each must bring its own.
    `warned` collects the near misses of a column's name, so that each is warned of once.
    """
    layouts = {tuple(problem.columns): problem for problem in problems}
    columns = {canonical(name): name for layout in layouts for name in layout}
    golds = {canonical(name) for problem in problems for name in problem.gold_columns}
    fallbacks = {canonical(name): value for name, value in defaults.items()}
    used = set()
    for name in dict.fromkeys(placeholders(template)):
        key = canonical(name)
        if name in OWN_PLACEHOLDERS:
            continue
        if key in golds:
            raise UserError(f"{where} uses {{{name}}}, but that column holds the gold answer. Take it out.")
        if key in columns or key in fallbacks:
            used.add(name)
            lacking = [one for layout, one in layouts.items() if key not in map(canonical, layout)]
            if lacking and fallbacks.get(key) is None:
                raise UserError(
                    f"{where} uses {{{name}}}, but the problem {lacking[0].id!r} has no such column. "
                    f"Give it one, or set columns.{name} to the text to use."
                )
        elif close := difflib.get_close_matches(name, [*OWN_PLACEHOLDERS, *columns.values()], n=1, cutoff=0.75):
            if (where, name) not in warned:
                log.warning(
                    "%s has {%s}, which names no column and stays text. Did you mean {%s}?", where, name, close[0]
                )
            warned.add((where, name))
    return used


def warn_of_unused_text(problems: Sequence[Problem], used: set[str], warned: set[tuple[str, str]]) -> None:
    """Warns of a column of sentences that the solver never sees, since the question may depend on it."""
    sample = problems[:: max(1, len(problems) // 50)]
    unseen: dict[str, set[str]] = {}
    for problem in sample:
        shown = set(_WORD.findall(" ".join([problem.text, *problem.choices])))
        for name, cell in problem.columns.items():
            words = _WORD.findall(str(cell)) if isinstance(cell, str | list) and not is_json(str(cell)) else []
            if len(words) >= 6 and 2 * sum(word in shown for word in words) < len(words):
                unseen.setdefault(name, set()).add(str(cell))
    for name, cells in unseen.items():
        is_unused = canonical(name) not in map(canonical, used) and ("unused", name) not in warned
        if is_unused and len(cells) > max(1, len(sample) / 10):
            log.warning(
                "The solver never sees the column %s. If it needs that text, put {%s} in prompt.user.", name, name
            )
            warned.add(("unused", name))
