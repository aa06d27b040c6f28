"""Writes report.html from the results and the attempts behind them."""

import base64
import hashlib
import json
from functools import cache
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, FunctionLoader, StrictUndefined

from evaluation.presenter import baseline_in_words, dollars, interval, points, remarks, seconds
from evaluation.report.charts import training_charts
from evaluation.report.problems import pack_problems
from evaluation.report.tables import Scale, arrange_tables
from evaluation.results import Results
from generation.outputs import output_file
from generation.strategies.methods import METHODS

MAX_BYTES = 24_000_000  # with room to spare below 25 MB, the most that many mail servers take


def write_report(path: Path, results: Results, attempts_file: Path) -> None:
    """The figures are always whole, and the problems get the room that they leave."""
    environment = _environment()
    figures = environment.get_template("figures.html.jinja").render(
        results=results,
        tables=arrange_tables(results),
        training_charts=training_charts(results.training) if results.training else [],
    )
    settings = environment.filters["escape"](json.dumps(results.settings, indent=2, ensure_ascii=False, default=str))
    css, script = _asset("page.css"), _asset("browser.js")
    used = sum(len(part.encode(errors="backslashreplace")) for part in (figures, settings, css, script))
    page = environment.get_template("page.html.jinja").generate(
        results=results,
        figures=figures,
        problems=pack_problems(results, attempts_file, MAX_BYTES - used),
        settings=settings,
        css=css,
        script=script,
        policy=f"default-src 'none'; img-src data:; style-src {_hash(css)}; script-src {_hash(script)}; "
        "base-uri 'none'; form-action 'none'",
    )
    with output_file(path) as file:
        file.writelines(page)


@cache
def _environment() -> Environment:
    """It is kept, since compiling the templates takes longer than filling them in."""
    environment = Environment(
        loader=FunctionLoader(_asset), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        one.__name__: one for one in (baseline_in_words, dollars, interval, points, remarks, seconds)
    }
    environment.filters |= {"commas": "{:,.0f}".format, "percent": "{:.1%}".format}
    environment.globals |= {"Scale": Scale, "METHODS": METHODS}
    return environment


def _asset(name: str) -> str:
    return files("evaluation.report").joinpath(name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
