"""Writes report.html from the results and the attempts behind them."""

import base64
import hashlib
import json
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined

from evaluation.finding import interval, points
from evaluation.report.charts import draw_charts, is_hindsight
from evaluation.report.problems import pack_attempts
from evaluation.results import Results
from generation.outputs import output_file


def write_report(path: Path, found: Results, attempts_file: Path) -> None:
    results = found.as_json()
    with attempts_file.open(encoding="utf-8") as lines:
        attempts = [json.loads(line) for line in lines]
    sections: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for row in results["rows"]:
        sections.setdefault((row["solver"], row["benchmark"]), []).append(row)
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"points": points, "interval": lambda row: interval(row["ci95"]), "commas": "{:,.0f}".format}
    environment.tests["hindsight"] = is_hindsight
    css, script = _asset("page.css"), _asset("browser.js")
    index, blobs = pack_attempts(attempts)
    page = environment.from_string(_asset("page.html.jinja")).generate(
        results=results,
        sections=[(*pair, rows, draw_charts(rows)) for pair, rows in sections.items()],
        settings=json.dumps(results["settings"], indent=2, ensure_ascii=False, default=str),
        index=index,
        blobs=blobs,
        css=css,
        script=script,
        policy=f"default-src 'none'; img-src data:; style-src {_hash(css)}; script-src {_hash(script)}; "
        "base-uri 'none'; form-action 'none'",
    )
    with output_file(path) as file:
        file.writelines(page)


def _asset(name: str) -> str:
    return files("evaluation.report").joinpath(name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
