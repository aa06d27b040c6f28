"""Arranges results into what the page's tables show."""

from bisect import bisect
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import urlencode

from evaluation.report.charts import Chart, strategy_charts
from evaluation.results import Comparison, Recommendation, ResultRow, Results
from generation.strategies.methods import METHODS

MAX_GROUPS = 10  # as many columns as fit on paper
MAX_CHARTED_TABLES = 50
SHADE_STEPS = (0.02, 0.05, 0.1)  # the differences from the baseline at which a cell grows darker


class Scale:
    """Places gains on a bar that is shared by a table's rows, and always holds zero."""

    def __init__(self, intervals: Iterable[Sequence[float] | None]) -> None:
        ends = [0.0, *(end for interval in intervals for end in interval or ())]
        self._low, self._span = min(ends), max(ends) - min(ends) or 1.0

    def place(self, gain: float) -> str:
        return f"{4 + 92 * (gain - self._low) / self._span:.1f}%"


class Breakdown(NamedTuple):
    """Accuracy by subject or by level, for the largest groups."""

    field: str
    sizes: dict[str, float]  # the number of problems in each group that is shown
    groups: int
    cells: list[list[tuple[float | None, str]]]  # for each row and group, the accuracy and the class that shades it


@dataclass
class Table:
    """The results of one solver on one benchmark. `number` counts from 1."""

    number: int
    name: str
    rows: list[ResultRow]
    comparisons: list[Comparison]
    recommendation: Recommendation | None

    @property
    def baseline(self) -> ResultRow:
        return next(row for row in self.rows if row.is_baseline)

    @property
    def recommended(self) -> str | None:
        return self.recommendation.strategy if self.recommendation else None

    def row(self, strategy: str) -> ResultRow:
        return next(row for row in self.rows if row.strategy == strategy)

    def having(self, field: str) -> list[ResultRow]:
        """The rows that have something to show in this field. A column that none has is left out."""
        return [row for row in self.rows if getattr(row, field)]

    def link(self, result: Comparison, show: str) -> str:
        """The address of the problems behind a count, as browser.js reads it."""
        view = {"table": self.number, "strategy": result.strategy, "against": result.against, "show": show}
        return f"#problems?{urlencode(view, errors='replace')}"

    def has_own_baseline(self, row: ResultRow) -> bool:
        """Whether the baseline scores otherwise on the problems that this row has a verdict for."""
        return row.against_accuracy is not None and abs(row.against_accuracy - self.baseline.accuracy) >= 0.0005

    def names_a_count(self) -> bool:
        """Whether a strategy's name ends in its n, which the page must then explain."""
        return any(row.strategy.endswith(f":{row.n}") for row in self.rows)

    def pickers(self) -> list[ResultRow]:
        """The usable strategies that choose their variants for each problem."""
        return [
            row
            for row in self.having("picks")
            if not row.hindsight and (METHODS[row.method].export == "selector" or METHODS[row.method].cascades)
        ]

    def charts(self) -> list[Chart]:
        return strategy_charts(self.rows, self.recommended) if self.number <= MAX_CHARTED_TABLES else []

    def breakdowns(self) -> list[Breakdown]:
        found = []
        for field in ("subject", "level"):
            baseline = getattr(self.baseline, f"by_{field}")
            largest = sorted(baseline, key=lambda name: -baseline[name]["problems"])[:MAX_GROUPS]
            sizes = {name: group["problems"] for name, group in baseline.items() if name in largest}
            cells = [
                [_shaded(getattr(row, f"by_{field}").get(name), baseline[name]["accuracy"]) for name in sizes]
                for row in self.rows
            ]
            if len(sizes) > 1:
                found.append(Breakdown(field, sizes, len(baseline), cells))
        return found


def arrange_tables(results: Results) -> list[Table]:
    recommendations = {(one.solver, one.benchmark): one for one in results.recommendations}
    return [
        Table(
            number=number,
            name=" on ".join(key),
            rows=rows,
            comparisons=[one for one in results.comparisons if (one.solver, one.benchmark) == key],
            recommendation=recommendations.get(key),
        )
        for number, (key, rows) in enumerate(results.tables().items(), 1)
    ]


def _shaded(group: dict[str, float] | None, baseline_accuracy: float) -> tuple[float | None, str]:
    if group is None:
        return None, ""
    change = group["accuracy"] - baseline_accuracy
    depth = bisect(SHADE_STEPS, abs(change))
    return group["accuracy"], f"{'above' if change > 0 else 'below'}-{depth}" if depth else ""
