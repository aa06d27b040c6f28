"""Ends a run: stores its results, prints them, and logs them to W&B."""

import logging
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table

from configs.command import printable
from evaluation.presenter import blocks
from evaluation.report.page import write_report
from evaluation.results import Results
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


def print_results(results: Results) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 160
    for block in [*blocks(results), *(f"To serve it: {one.command}" for one in results.recommendations)]:
        if isinstance(block, str):
            console.print(printable(block), soft_wrap=True)
            continue
        table = Table(box=None)
        for heading in block:
            table.add_column(heading, justify="left" if heading == "strategy" else "right", overflow="fold")
        for cells in zip(*block.values(), strict=True):
            table.add_row(*map(printable, cells))
        console.print(table)
