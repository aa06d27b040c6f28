"""Draws the charts of one solver on one benchmark, as SVG."""

import base64
import io
import textwrap
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps, style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

Row = dict[str, Any]

MAX_COLUMNS = 12
GREY = "#66707d"
VERDICTS = {"better": "#17794a", "worse": "#b93a32", "unclear": GREY}
COLOURS = [colormaps["tab20"](at) for at in (*range(0, 20, 2), *range(1, 20, 2))]
LEGEND: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1.02, 1), "frameon": False}
STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "parasolve",  # or the ids inside differ from run to run
    "text.parse_math": False,  # a subject may hold dollar signs
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#c5cbd3",
    "grid.color": "#eceef1",
    "xtick.major.size": 0,
    "ytick.major.size": 0,
}


class Chart(NamedTuple):
    title: str
    caption: str
    source: str


def is_hindsight(row: Row) -> bool:
    return "hindsight bound" in row["flags"]


def draw_charts(rows: list[Row]) -> list[Chart]:
    with style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text, in its own fonts
        return list(_charts(rows))


def _charts(rows: list[Row]) -> Iterator[Chart]:
    original = [row for row in rows if row["strategy"] == "original"]
    others = [row for row in rows if row["strategy"] != "original"]
    hollow = " Hollow marks are hindsight bounds." if any(map(is_hindsight, rows)) else ""
    if others:
        caption = f"95% intervals. Green is better and red worse, after correcting for their number.{hollow}"
        yield Chart("Differences from the original", caption, _svg(0.8 + len(others) / 4, _differences, others))
        caption = f"Named points are more accurate than every cheaper usable strategy.{hollow}"
        yield Chart("Accuracy against tokens", caption, _svg(3.4, _tokens, rows))
    lines = _families([row for row in others if row["n"] is not None], ("method", "type"))
    if lines := {name: line for name, line in lines.items() if len({row["n"] for row in line}) > 1}:
        caption = f"The dashed line is the original.{hollow}"
        yield Chart("Accuracy against n", caption, _svg(max(3.2, len(lines) / 4), _counts, lines, original))
    types = [row for row in others if row["method"] == "paraphrases_only" and row["type"]]
    shown = original + (types or others)
    for field in ("subject", "level"):
        sizes = {name: group["problems"] for name, group in shown[0][f"by_{field}"].items()}
        largest = sorted(sizes, key=lambda name: -sizes[name])[:MAX_COLUMNS]
        if len(columns := {name: size for name, size in sizes.items() if name in largest}) > 1:
            caption = "Accuracy in %. Blue is above the original and red below; small groups are noisy."
            caption += f" These are the {MAX_COLUMNS} largest of {len(sizes)}." * (len(sizes) > MAX_COLUMNS)
            source = _svg(1 + len(shown) * 0.28, _heat_map, shown, f"by_{field}", columns)
            yield Chart(f"{'Type' if types else 'Strategy'} by {field}", caption, source)


def _svg(height: float, draw: Callable[..., None], *data: Any) -> str:
    """A data URL: as an image, an SVG runs no script and shares no ids or styles with the page."""
    figure, file = Figure(figsize=(8.6, height), layout="constrained"), io.BytesIO()
    draw(figure.subplots(), *data)
    figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}"


def _families(rows: list[Row], keys: tuple[str, ...]) -> dict[str, list[Row]]:
    families: dict[str, list[Row]] = {}
    for row in rows:
        families.setdefault(":".join(row[key] for key in keys if row[key]), []).append(row)
    return families


def _mark(row: Row, colour: Any) -> dict[str, Any]:
    return {"marker": "o", "color": colour, "markerfacecolor": "white" if is_hindsight(row) else colour}


def _label(row: Row) -> str:
    return row["strategy"] + " (hindsight)" * is_hindsight(row)


def _differences(axes: Axes, rows: list[Row]) -> None:
    axes.axvline(0, color="black", linewidth=0.8)
    for at, row in enumerate(rows):
        colour = GREY if is_hindsight(row) else VERDICTS[row["verdict"]]
        axes.plot([100 * end for end in row["ci95"]], [at, at], color=colour)
        axes.plot(100 * row["delta"], at, **_mark(row, colour))
    axes.set_yticks(range(len(rows)), map(_label, rows))
    axes.set(ylim=(len(rows) - 0.4, -0.6), xlabel="Difference in accuracy (points)")
    axes.grid()


def _tokens(axes: Axes, rows: list[Row]) -> None:
    for at, (name, family) in enumerate(_families(rows, ("method",)).items()):
        colour = "black" if name == "original" else COLOURS[(at - 1) % len(COLOURS)]
        points = np.array([(row["tokens_per_problem"], 100 * row["accuracy"]) for row in family])
        axes.plot(*points.T, linestyle="", label=name, **_mark(family[0], colour))
    best = -1.0
    for row in sorted(rows, key=lambda row: (row["tokens_per_problem"], -row["accuracy"])):
        if row["accuracy"] > best and not is_hindsight(row):
            best = row["accuracy"]
            point = (row["tokens_per_problem"], 100 * best)
            axes.annotate(row["strategy"], point, (-6, 2), textcoords="offset points", ha="right", size=8)
    axes.margins(0.15)
    axes.set(xlabel="Tokens a problem", ylabel="Accuracy (%)", xlim=(0, None))
    axes.grid()
    axes.legend(**LEGEND)


def _counts(axes: Axes, lines: dict[str, list[Row]], original: list[Row]) -> None:
    for row in original:
        axes.axhline(100 * row["accuracy"], color="black", linestyle="--", linewidth=0.8)
    for at, (name, line) in enumerate(lines.items()):
        points = np.array(sorted((row["n"], 100 * row["accuracy"]) for row in line))
        axes.plot(*points.T, label=name, **_mark(line[0], COLOURS[at % len(COLOURS)]))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="n", ylabel="Accuracy (%)")
    axes.grid()
    axes.legend(**LEGEND)


def _heat_map(axes: Axes, rows: list[Row], field: str, columns: dict[str, int]) -> None:
    cells = [[row[field].get(name, {}).get("accuracy", np.nan) for name in columns] for row in rows]
    accuracy = 100 * np.array(cells)
    change = accuracy - accuracy[0]
    reach = 1.7 * max(10, np.nanmax(np.abs(change)))  # pale enough for black figures
    axes.pcolormesh(change, cmap="RdBu", vmin=-reach, vmax=reach, edgecolors="white", linewidth=1.5)
    for (y, x), value in np.ndenumerate(accuracy):
        axes.text(x + 0.5, y + 0.5, "–" if np.isnan(value) else f"{value:.1f}", ha="center", va="center")
    # SVG is XML, which has no place for control characters.
    names = ("".join(sign if sign.isprintable() else " " for sign in name) for name in columns)
    wrapped = (textwrap.fill(name, 88 // len(columns), max_lines=3, placeholder="…") for name in names)
    labels = [f"{name}\n({size:,})" for name, size in zip(wrapped, columns.values(), strict=True)]
    axes.set_xticks(np.arange(len(columns)) + 0.5, labels, size=8)
    axes.set_yticks(np.arange(len(rows)) + 0.5, map(_label, rows))
    axes.xaxis.tick_top()
    axes.invert_yaxis()
    axes.spines[:].set_visible(False)
