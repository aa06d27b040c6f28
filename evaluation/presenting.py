"""Shows and stores results: the terminal table, the files and the W&B tables."""

import logging
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table

from evaluation.experiment import Outcome
from evaluation.finding import interval, points
from evaluation.report.page import write_report
from evaluation.results import attempt_rows
from evaluation.tracking import log_table
from generation.outputs import write_json, write_rows

log = logging.getLogger("parasolve")

SAMPLE_NOTE = "The bundled sample is model-written. It shows the workflow, and is too small to show a gain."


def present(results: dict[str, Any], outcomes: Sequence[Outcome], out_dir: Path, wandb_run: Any) -> None:
    attempts = list(attempt_rows(outcomes))
    write_rows(out_dir / "attempts.jsonl", attempts)
    write_json(out_dir / "results.json", results)
    print_results(results)
    write_report(out_dir / "report.html", results, attempts)
    log.info("The report is %s.", out_dir / "report.html")
    log_table(wandb_run, "results", results["rows"])
    log_table(wandb_run, "comparisons", results["comparisons"])


def print_results(results: dict[str, Any]) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 160
    for (solver, benchmark), rows in groupby(results["rows"], lambda row: (row["solver"], row["benchmark"])):
        console.print(f"\n{solver} on {benchmark}")
        table = Table("strategy", box=None)
        for heading in ("accuracy %", "gain", "95% interval", "verdict", "fixed", "broken", "tokens", "cost"):
            table.add_column(heading, justify="right")
        remarks = []
        for row in rows:
            spread = "" if row["accuracy_sd"] is None else f" ±{100 * row['accuracy_sd']:.1f}"
            change = [
                points(row["delta"]),
                interval(row),
                row["verdict"],
                str(row["fixed"]),
                str(row["broken"]),
            ]
            table.add_row(
                row["strategy"],
                f"{100 * row['accuracy']:.1f}{spread}",
                *([""] * len(change) if row["strategy"] == "original" else change),
                f"{row['tokens_per_problem']:,.0f}",
                f"${row['dollars']:,.2f}",
            )
            if said := _remarks(row):
                remarks.append(f"{row['strategy']}: {'; '.join(said)}.")
        for row in results["comparisons"]:
            if (row["solver"], row["benchmark"]) == (solver, benchmark):
                change_text = f"{points(row['delta'])} ({interval(row)}), {row['verdict']}"
                remarks.append(f"{row['strategy']} against {row['against']}: {change_text}.")
        console.print(table, *remarks, sep="\n")
    console.print("", results["finding"], *results["notes"], sep="\n", soft_wrap=True)


def _remarks(row: dict[str, Any]) -> list[str]:
    remarks = list(row["flags"])
    if row["failed"]:
        remarks.append(f"{row['failed']} attempts failed and are not scored")
    if row["left_out"]:
        remarks.append(f"{row['left_out']} rewordings failed their checks and were left out")
    if abs(row["delta_from_missing"]) >= 0.005:
        remarks.append(f"{points(row['delta_from_missing'])} of its gain is in missing or cut-off answers")
    if row["leaked_problems"] and row["delta_without_leaks"] is not None:
        leaks = f"the {row['leaked_problems']} problems whose rewording leaks the answer"
        remarks.append(f"{points(row['delta_without_leaks'])} without {leaks}")
    if row["verdict"] == "unclear" and row["ci95"][0] * row["ci95"][1] > 0:
        remarks.append("its interval leaves out zero, but the verdict also allows for the number of comparisons")
    if row["problems_to_settle"]:
        remarks.append(f"about {row['problems_to_settle']:,} problems would settle it")
    return remarks
