"""Shows and stores results: the terminal's tables, the files and the W&B tables."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table

from configs.command import printable
from evaluation.finding import dollars, interval, points, remarks, seconds
from evaluation.report.page import write_report
from evaluation.results import ResultRow, Results
from evaluation.tracking import log_table
from generation.outputs import write_json, write_rows

log = logging.getLogger("parasolve")


def present(results: Results, attempts: Iterable[dict[str, Any]], out_dir: Path, wandb_run: Any) -> None:
    save(results, attempts, out_dir)
    print_results(results)
    log.info("The report is %s.", out_dir / "report.html")
    log_table(wandb_run, "results", [asdict(row) for row in results.rows])
    log_table(wandb_run, "comparisons", [asdict(row) for row in results.comparisons])


def save(results: Results, attempts: Iterable[dict[str, Any]], out_dir: Path) -> None:
    write_rows(out_dir / "attempts.jsonl", attempts)
    write_json(out_dir / "results.json", results.as_json())
    write_report(out_dir / "report.html", results, out_dir / "attempts.jsonl")


def table_cells(rows: Sequence[ResultRow]) -> dict[str, list[str]]:
    """A table's cells by their heading. A column that has nothing to show is left out."""

    def cells(row: ResultRow) -> dict[str, str]:
        spread = "" if row.accuracy_sd is None else f" ±{100 * row.accuracy_sd:.1f}"
        change = {"gain": points(row.delta), "95% interval": interval(row.ci95), "verdict": row.verdict}
        tokens = {"tokens in": row.prompt_tokens_per_problem, "tokens out": row.completion_tokens_per_problem}
        return {
            "strategy": row.strategy,
            "accuracy %": f"{100 * row.accuracy:.1f}{spread}",
            **{heading: "" if row.is_baseline else text for heading, text in change.items()},
            "calls": f"{row.calls_per_problem:.1f}",
            **{heading: f"{count:,.0f}" if count else "" for heading, count in tokens.items()},
            "price": dollars(row.dollars_per_problem),
            "median": seconds(row.median_seconds),
            "95th pct": seconds(row.p95_seconds),
        }

    by_row = [cells(row) for row in rows]
    columns = {heading: [row[heading] for row in by_row] for heading in by_row[0]}
    return {heading: column for heading, column in columns.items() if any(column)}


def print_results(results: Results) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 160

    def say(*lines: str) -> None:
        for line in lines:
            console.print(printable(line), soft_wrap=True)

    say(*(f"Warning: {warning}" for warning in results.warnings))
    for (solver, benchmark), rows in results.tables().items():
        spread = " ± is the standard deviation between runs." * (rows[0].accuracy_sd is not None)
        say("", f"{solver} on {benchmark}. Gains are in points, and costs and times are for one problem.{spread}")
        columns, table = table_cells(rows), Table(box=None)
        for heading in columns:
            table.add_column(heading, justify="left" if heading == "strategy" else "right", overflow="fold")
        for cells in zip(*columns.values(), strict=True):
            table.add_row(*map(printable, cells))
        console.print(table)
        say(*(f"{row.strategy}: {'; '.join(said)}." for row in rows if (said := remarks(row))))
        for one in results.comparisons:
            if (one.solver, one.benchmark) == (solver, benchmark):
                say(f"{one.strategy} against {one.against}: {points(one.delta)} ({interval(one.ci95)}), {one.verdict}.")
    say("", results.finding, *results.notes)
    for chosen in results.recommendations:
        where = f" for {chosen.solver} on {chosen.benchmark}" if len(results.recommendations) > 1 else ""
        say("", f"Recommendation{where}: {chosen.advice}")
        usable = [row for row in results.tables()[chosen.solver, chosen.benchmark] if not row.hindsight]
        best = max(usable, key=lambda row: row.delta)
        if best.verdict == "better" and best.strategy != chosen.strategy:
            say(f"It is not {best.strategy}, since cost counts too, and the choice is made before it is tested.")
        say(f"To serve it: {chosen.command}")
