"""Draws the report's charts as SVG images. Bars and shaded cells are plain HTML, and are not made here."""

import base64
import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from evaluation.results import ResultRow, TrainingSummary

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Curve = Sequence[tuple[int, float]]

WIDTH, HEIGHT, LINE_HEIGHT = 5.5, 3.1, 0.17  # in inches; a phone shows this width at about its true size
LEFT, RIGHT, TOP, BOTTOM = 0.55, 2.0, 0.15, 0.48  # margins are fixed, since measuring the text doubles the time
MAX_LABELS, MAX_LABEL_LENGTH = 20, 26
INK, GREY = "#1b2129", "#66707d"
VERDICT_COLOURS = {"better": "#17794a", "worse": "#b93a32", "unclear": GREY}
LEGEND: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False, "handlelength": 1.2}
STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "parasolve",  # or the ids inside differ from run to run
    "text.parse_math": False,  # a variant's name may hold dollar signs
    "text.usetex": False,
    "font.size": 9,
    "legend.fontsize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#c5cbd3",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#eceef1",
    "xtick.major.size": 0,
    "ytick.major.size": 0,
}


class Chart(NamedTuple):
    title: str
    caption: str
    source: str


def strategy_charts(rows: Sequence[ResultRow], recommended: str | None) -> list[Chart]:
    """The charts of one solver on one benchmark. One that would show no more than the table is not drawn."""
    charts = []
    if len(rows) > 2 and all(row.tokens_per_problem for row in rows):
        named = _rows_to_name(rows, recommended)
        caption = "Higher is more accurate, and further left is cheaper. Black is the baseline, green is "
        caption += "better, red is worse and grey is unclear." + " The star is the recommendation." * bool(recommended)
        caption += " Hollow marks use the gold answer." * any(row.hindsight for row in rows)
        caption += " Points that a cheaper strategy beats have no name." * (len(named) < len(rows))
        source = _svg(len(named), _draw_tokens, rows, named, recommended)
        charts.append(Chart("Accuracy against tokens", caption, source))
    if families := _families(rows):
        caption = "The number of rewordings or calls is n. Each bar is the 95% interval of the gain over the baseline, "
        caption += "which is the dashed line. Where a bar crosses that line, the difference may be only noise."
        charts.append(Chart("Accuracy against n", caption, _svg(len(families), _draw_counts, families)))
    return charts


def training_charts(training: TrainingSummary) -> list[Chart]:
    """A single epoch makes no curve, and so no chart."""
    curves, charts = training.curves, []
    accuracies = {
        name.removeprefix("val/accuracy").lstrip("_") or training.kind: [(at, 100 * value) for at, value in curve]
        for name, curve in sorted(curves.items())
        if name.startswith("val/accuracy")
    }
    if any(len(curve) > 1 for curve in accuracies.values()):
        caption = "How often the solver was right on the validation problems, after each pass over the training data."
        source = _svg(len(accuracies), _draw_curves, accuracies, "Accuracy (%)")
        charts.append(Chart("The solver's accuracy during training", caption, source))
    both = {"training": curves.get("train/loss") or curves.get("train/step_loss"), "validation": curves.get("val/loss")}
    losses = {name: curve for name, curve in both.items() if curve}
    if any(len(curve) > 1 for curve in losses.values()):
        caption = "The loss is the model's error, so lower is better. If it falls in training and rises in validation, "
        caption += "the model is learning its training problems by heart."
        charts.append(Chart("The loss during training", caption, _svg(2, _draw_curves, losses, "Loss")))
    return charts


def _svg(labels: int, draw: Callable[..., None], *data: Any) -> str:
    """A data URL: as an image, an SVG runs no script and shares no ids or styles with the page."""
    # Importing matplotlib takes longer than writing a small report, which often has no chart.
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    height, file = max(HEIGHT, TOP + BOTTOM + LINE_HEIGHT * (labels + 1)), io.BytesIO()
    box = (LEFT / WIDTH, BOTTOM / height, 1 - (LEFT + RIGHT) / WIDTH, 1 - (TOP + BOTTOM) / height)
    with rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text, in its own fonts
        figure = Figure(figsize=(WIDTH, height))
        figure.set_layout_engine("none")
        axes = figure.add_axes(box)
        axes.locator_params(nbins=5)
        draw(axes, *data)
        figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}"


def _label(name: str) -> str:
    """SVG is XML, which has no place for control characters."""
    text, half = "".join(sign if sign.isprintable() else " " for sign in name), MAX_LABEL_LENGTH // 2
    return text if len(text) <= MAX_LABEL_LENGTH else f"{text[: half - 1]}…{text[-half:]}"


def _rows_to_name(rows: Sequence[ResultRow], recommended: str | None) -> list[ResultRow]:
    """The least accurate come first. Of many rows, only those that no cheaper usable strategy beats are named."""

    def is_beaten(row: ResultRow) -> bool:
        cheaper = (one for one in rows if not one.hindsight and one.tokens_per_problem <= row.tokens_per_problem)
        return any(one.accuracy > row.accuracy for one in cheaper)

    if len(rows) > MAX_LABELS:
        rows = [row for row in rows if row.is_baseline or row.strategy == recommended or not is_beaten(row)]
    return sorted(rows, key=lambda row: row.accuracy)


def _spread(heights: Sequence[float], gap: float) -> list[float]:
    """Moves ascending heights between 0 and 1 apart, until each is `gap` above the one before."""
    spread: list[float] = []
    for at, height in enumerate(heights):
        lowest, highest = spread[-1] + gap if spread else 0.0, 1 - gap * (len(heights) - 1 - at)
        spread.append(min(max(height, lowest), highest))
    return spread


def _draw_tokens(axes: "Axes", rows: Sequence[ResultRow], named: Sequence[ResultRow], recommended: str | None) -> None:
    """The names stand in a column beside the plot, each tied to its point, so that none can overprint another."""
    accuracies = [100 * row.accuracy for row in rows]
    margin = max(1.0, 0.1 * (max(accuracies) - min(accuracies)))
    low, high = min(accuracies) - margin, max(accuracies) + margin
    right = 1.08 * max(row.tokens_per_problem for row in rows)
    axes.set(xlim=(0, right), ylim=(low, high), xlabel="Tokens for one problem", ylabel="Accuracy (%)")
    gap = LINE_HEIGHT / (axes.bbox.height / axes.figure.dpi)
    heights = _spread([(100 * row.accuracy - low) / (high - low) for row in named], gap)
    for row, height in zip(named, heights, strict=True):
        x, y = 1.05 * right, low + height * (high - low)
        axes.plot([row.tokens_per_problem, x], [100 * row.accuracy, y], color="#c5cbd3", linewidth=0.6, clip_on=False)
        weight = "bold" if row.strategy == recommended else "normal"
        axes.text(1.015 * x, y, _label(row.strategy), size=8, va="center", color=INK, weight=weight)
    for row in sorted(rows, key=lambda row: row.is_baseline):  # the baseline is drawn on top
        colour = INK if row.is_baseline else GREY if row.hindsight else VERDICT_COLOURS[row.verdict]
        mark: dict[str, Any] = {"marker": "*", "markersize": 12} if row.strategy == recommended else {"marker": "o"}
        face = "white" if row.hindsight else colour
        axes.plot(row.tokens_per_problem, 100 * row.accuracy, color=colour, markerfacecolor=face, **mark)


def _families(rows: Sequence[ResultRow]) -> dict[str, list[ResultRow]]:
    """The strategies that were tried with more than one n, by their name without it."""
    families: dict[str, list[ResultRow]] = {}
    for row in sorted((row for row in rows if row.n), key=lambda row: row.n or 0):
        families.setdefault(row.strategy.removesuffix(f":{row.n}"), []).append(row)
    return {name: family for name, family in families.items() if len({row.n for row in family}) > 1}


def _draw_counts(axes: "Axes", families: Mapping[str, Sequence[ResultRow]]) -> None:
    axes.axhline(0, color=INK, linestyle="--", linewidth=0.8)
    for at, (name, family) in enumerate(families.items()):
        shift = 0.5 * ((at + 0.5) / len(families) - 0.5)  # so that the bars of one n stand side by side
        counts, colour = [(row.n or 0) + shift for row in family], f"C{at}"
        lows, highs = ([100 * row.ci95[end] for row in family] for end in (0, 1))
        axes.vlines(counts, lows, highs, color=colour, linewidth=1.2)
        mark: dict[str, Any] = {"marker": "os^"[at // 10 % 3], "mfc": "white" if family[0].hindsight else colour}
        gains = [100 * row.delta for row in family]
        axes.plot(counts, gains, color=colour, linewidth=0.5, markersize=4, label=_label(name), **mark)
    axes.locator_params(axis="x", integer=True)
    axes.margins(0.12)
    axes.set(xlabel="n", ylabel="Gain in accuracy (points)")
    axes.legend(**LEGEND)


def _draw_curves(axes: "Axes", curves: Mapping[str, Curve], unit: str) -> None:
    for name, curve in curves.items():
        axes.plot(*zip(*curve, strict=True), marker="o", markersize=3, label=_label(name))
    axes.locator_params(axis="x", integer=True)
    axes.set(xlabel="Epoch", ylabel=unit)
    axes.legend(**LEGEND)
