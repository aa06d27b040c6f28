"""What passes between a Python caller and Parasolve: tables on the way in, and results that a notebook shows."""

import hashlib
import html
import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from configs.errors import UserError
from configs.secrets import masked
from evaluation.presenter import Block, blocks
from evaluation.report.charts import strategy_charts
from evaluation.results import Results
from generation.outputs import json_line, write_rows

Table = str | os.PathLike[str] | Iterable[Any]  # a file, a benchmark or a Hub id; a list of dicts; or a DataFrame


class ResultsDict(dict[str, Any]):
    """What results.json holds. A notebook shows its tables, conclusion and charts."""

    def __init__(self, results: Results) -> None:
        super().__init__(json.loads(json_line(results.as_json())))
        self._results = results

    def _repr_html_(self) -> str:
        shown = [_html(block) for block in blocks(self._results)]
        recommended = {(one.solver, one.benchmark): one.strategy for one in self._results.recommendations}
        for key, rows in self._results.tables().items():
            for chart in strategy_charts(rows, recommended.get(key)):
                shown += [f'<img src="{chart.source}" alt="{html.escape(chart.title)}">', _html(chart.caption)]
        # Without these classes, a notebook sets what stands between two prices as mathematics.
        return masked(f'<div class="tex2jax_ignore mathjax_ignore">{"".join(shown)}</div>')


def checked(name: str, value: Any, kind: Any, in_words: str) -> Any:
    if not isinstance(value, kind):
        raise UserError(f"{name} must be {in_words}, not {type(value).__name__}.")
    return value


def rows_of(name: str, table: Any) -> list[Any]:
    """The items of a list, or the rows of a DataFrame, in the types of JSON."""
    if hasattr(table, "to_dicts"):  # Polars
        table = table.to_dicts()
    elif hasattr(table, "columns") and hasattr(table, "reset_index"):  # pandas, whose named index may hold the ids
        table = table.reset_index(drop=not set(table.index.names) - {None, *table.columns}).to_dict("records")
    if isinstance(table, str | bytes | Mapping) or not isinstance(table, Iterable):
        raise UserError(f"{name} must be a list{' or a DataFrame' * (name != 'choices')}, not {type(table).__name__}.")
    return [_cell(row) for row in table]


def source_of_table(part: str, table: Table, cache_dir: str) -> str:
    """Rows go into a file, so that the one reader reads them. It is named by its content, so that a run can resume."""
    if isinstance(table, str | os.PathLike):
        return os.fspath(table)
    name = "attempts" if part == "attempts" else "problems"
    rows = [checked(f"Each of the {name}", row, dict, "a dict") for row in rows_of(name, table)]
    if not rows:
        raise UserError(f"The table of {name} is empty.")
    path = Path(cache_dir).expanduser() / "tables" / hashlib.sha256(repr(rows).encode()).hexdigest()[:16]
    write_rows(path / f"{part}.jsonl", rows)
    return str(path / f"{part}.jsonl")


def _cell(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value  # NumPy's numbers and arrays
    if isinstance(value, Mapping):
        return {str(name): _cell(inner) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_cell(inner) for inner in value]
    if value is None or (not isinstance(value, str) and str(value) in ("nan", "NaT", "<NA>")):  # an empty cell
        return None
    return value if isinstance(value, str | int | float) else str(value)


def _html(block: Block) -> str:
    if isinstance(block, str):
        return f"<p>{html.escape(block)}</p>"
    rows = [("th", list(block)), *(("td", cells) for cells in zip(*block.values(), strict=True))]
    lines = ("".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) for tag, cells in rows)
    return f"<table>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>"
