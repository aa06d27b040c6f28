"""Arranges results into what the page's tables show."""

from bisect import bisect
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from urllib.parse import urlencode

from evaluation.presenter import dollars, table_cells
from evaluation.report.attempt_index import IndexedProblem
from evaluation.results import Comparison, Recommendation, ResultRow, Results

MAX_GROUPS = 10  # as many columns as fit on paper
SHADE_STEPS = (0.02, 0.05, 0.1)  # the differences at which a cell grows darker


class Scale:
    """Places gains on a bar that is shared by a table's rows, and always holds zero."""

    def __init__(self, intervals: Iterable[Sequence[float] | None]) -> None:
        ends = [0.0, *(end for interval in intervals for end in interval or ())]
        self._low, self._span = min(ends), max(ends) - min(ends) or 1.0

    def place(self, gain: float) -> str:
        return f"{4 + 92 * (gain - self._low) / self._span:.1f}%"


@dataclass
class Table:
    """The results of one solver on one benchmark, with the baseline first. `number` counts from 1."""

    number: int
    name: str
    rows: list[ResultRow]
    comparisons: list[Comparison]
    recommendation: Recommendation | None
    problems: list[IndexedProblem]

    @property
    def recommended(self) -> str | None:
        return self.recommendation.strategy if self.recommendation else None

    def row(self, strategy: str) -> ResultRow:
        return next(row for row in self.rows if row.strategy == strategy)

    def having(self, field: str) -> list[ResultRow]:
        """The rows that have something to show in this field. A column that none has is left out."""
        return [row for row in self.rows if getattr(row, field)]

    def leading(self, field: str) -> ResultRow | None:
        """Of the usable rows that have this field, the recommended one, or else the most accurate."""
        usable = [row for row in self.having(field) if not row.hindsight]
        return max(usable, key=lambda row: (row.strategy == self.recommended, row.accuracy), default=None)

    def link(self, result: Comparison, show: str) -> str:
        """The address of the problems behind a count, as browser.js reads it."""
        view = {"table": self.number, "strategy": result.strategy, "against": result.against, "show": show}
        return f"#problems?{urlencode(view, errors='replace')}"

    def problems_with(self, row: ResultRow, mark: str) -> int:
        return sum(row.strategy in problem.marked.get(mark, ()) for problem in self.problems)

    def costs(self) -> dict[str, list[str]]:
        """The presenter's columns of costs and times, and those that only this page has room for."""
        rows, columns = self.rows, table_cells(self.rows, "accuracy")
        for heading in ("strategy", "accuracy %", "gain", "95% interval", "verdict"):
            columns.pop(heading, None)
        if any(row.untimed and row.median_seconds is not None for row in rows):
            graded = [(row, row.attempts - row.failed) for row in rows]
            columns["attempts timed"] = [f"{count - row.untimed:,} of {count:,}" for row, count in graded]
        if self.having("dollars_per_problem"):
            columns["a thousand requests"] = [dollars(1000 * (row.dollars_per_problem or 0)) for row in rows]
        if self.having("from_cache"):
            columns["from the cache"] = [f"{row.from_cache:.1%}" for row in rows]
        return columns


def arrange_tables(results: Results, problems: dict[tuple[str, str], list[IndexedProblem]]) -> list[Table]:
    tables, recommendations = [], {(one.solver, one.benchmark): one for one in results.recommendations}
    for number, (key, rows) in enumerate(results.tables().items(), 1):
        own = [one for one in results.comparisons if (one.solver, one.benchmark) == key]
        tables.append(Table(number, " on ".join(key), rows, own, recommendations.get(key), problems.get(key, [])))
    return tables


def largest(groups: dict[str, dict[str, float]]) -> list[str]:
    """The subjects or levels that get a column, in their own order."""
    kept = sorted(groups, key=lambda name: -groups[name]["problems"])[:MAX_GROUPS]
    return [name for name in groups if name in kept]


def confusion(counts: dict[str, dict[str, int]]) -> dict[str, list[int]]:
    """For each of the largest classes, its attempts that gave each of those, any other answer, and none."""
    classes = largest({gold: {"problems": sum(answers.values())} for gold, answers in counts.items()})
    columns = {name.casefold(): at for at, name in enumerate(classes)} | {"": len(classes) + 1}
    table = {gold: [0] * (len(classes) + 2) for gold in classes}
    for gold in classes:
        for answer, count in counts[gold].items():
            table[gold][columns.get(answer.casefold(), len(classes))] += count
    return table


def shade(change: float) -> str:
    """The class that colours a cell blue for a gain, and orange for a loss."""
    return f"{'above' if change > 0 else 'below'}-{bisect(SHADE_STEPS, abs(change))}"
