"""Draws the report's charts as SVG images. Bars and shaded cells are plain HTML, and are not made here."""

import base64
import io
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

from evaluation.results import Handover, Probabilities, ResultRow, TrainingSummary

WIDTH, HEIGHT, LINE_HEIGHT = 4.6, 2.9, 0.18  # in inches; at this width a phone shows the text 11 pixels high
LEFT, TOP, BOTTOM, LETTER = 0.65, 0.15, 0.5, 0.08  # margins are reckoned, since measuring the text doubles the time
MAX_LABELS, MAX_LABEL_LENGTH = 20, 22
INK, GREY, FAINT, BLUE = "#1b2129", "#66707d", "#c5cbd3", "#1f5fa8"
VERDICT_COLOURS = {"better": "#17794a", "worse": "#b93a32", "unclear": GREY}
DOTS = {"marker": "o", "markersize": 3}
STAR = {"marker": "*", "markersize": 13, "zorder": 4}
DASHED = {"color": INK, "linestyle": "--", "linewidth": 0.8}
STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "parasolve",  # or the ids inside differ from run to run
    "text.parse_math": False,  # a variant's name may hold dollar signs
    "text.usetex": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": FAINT,
    "axes.grid": True,
    "grid.color": "#eceef1",
    "xtick.major.size": 0,
    "ytick.major.size": 0,
}


class Chart(NamedTuple):
    title: str
    caption: str
    source: str


class Line(NamedTuple):
    """A curve or a single mark. Its name, if it has one, is tied to its last point."""

    name: str
    points: Sequence[tuple[float, float]]
    style: dict[str, Any]


def strategy_charts(rows: Sequence[ResultRow], recommended: str | None, measure: str = "accuracy") -> list[Chart]:
    """The charts of one solver on one benchmark. One that would show no more than the table is not drawn."""
    return [*_cost_chart(rows, recommended, measure), *_count_chart(rows, measure)]


def _cost_chart(rows: Sequence[ResultRow], recommended: str | None, measure: str) -> list[Chart]:
    """Costs go by the ratio to the baseline's, which is paired by problem."""
    baseline, unit = rows[0], rows[0].cost_unit
    scale = (getattr(baseline, f"{unit}_per_problem") or 0) * (1000 if unit == "dollars" else 1)
    placed = [(row, scale * row.cost_ratio, 100 * row.accuracy) for row in rows if row.cost_ratio]
    if not scale or len(placed) < 3:
        return []
    usable = sorted((cost, score) for row, cost, score in placed if not row.hindsight)
    frontier = [(cost, score) for cost, score in usable if not any(x <= cost and y > score for x, y in usable)]
    lines = [Line("", frontier, {"color": BLUE, "linestyle": ":"})]
    caption = "Higher is better, and further left is cheaper. Black is the baseline, green is better, red is worse "
    caption += "and grey is unclear." + " The star is the recommendation." * bool(recommended)
    caption += " Hollow marks cannot be used." * any(row.hindsight for row in rows)
    caption += " Points that a cheaper strategy beats have no name." * (len(rows) > MAX_LABELS)
    caption += " Strategies with no recorded cost are left out." * (len(placed) < len(rows))
    caption += " The dotted frontier joins those that no cheaper one beats." * (len(frontier) > 1)
    for row, cost, score in reversed(placed):  # the baseline is drawn on top
        colour = INK if row.is_baseline else GREY if row.hindsight else VERDICT_COLOURS[row.verdict]
        mark = STAR if row.strategy == recommended else {"marker": "o", "mfc": "white" if row.hindsight else colour}
        is_named = len(rows) <= MAX_LABELS or row is baseline or mark is STAR or (cost, score) in frontier
        lines.append(Line(row.strategy if is_named else "", [(cost, score)], mark | {"color": colour}))
    across = "Dollars for a thousand requests" if unit == "dollars" else f"{unit.capitalize()} for one problem"
    return [Chart(f"{measure.capitalize()} against {unit}", caption, _svg(lines, across, f"{measure} (%)"))]


def _count_chart(rows: Sequence[ResultRow], measure: str) -> list[Chart]:
    """It shows the strategies that were tried with more than one n."""
    families: dict[str, dict[int, ResultRow]] = {}
    for row in rows:
        families.setdefault(row.strategy.removesuffix(f":{row.n}"), {})[row.n or 0] = row
    families = {name: family for name, family in families.items() if len(family) > 1}
    if not families:
        return []
    counts = [n for family in families.values() for n in family]
    lines = [Line("baseline", [(min(counts) - 0.3, 0), (max(counts) + 0.3, 0)], DASHED)]
    for at, (name, family) in enumerate(families.items()):
        shift = 0.5 * ((at + 0.5) / len(families) - 0.5)  # so that the bars of one n stand side by side
        placed, style = [(n + shift, family[n]) for n in sorted(family)], {"color": f"C{at}", "linewidth": 0.8}
        lines += [Line("", [(x, 100 * end) for end in row.ci95], style) for x, row in placed]
        lines.append(Line(name, [(x, 100 * row.delta) for x, row in placed], style | DOTS))
    caption = "Each bar is the 95% interval of the gain. Where it crosses the baseline, the gain may be only noise."
    return [Chart(f"{measure.capitalize()} against n", caption, _svg(lines, "n", f"Gain in {measure} (points)"))]


def probability_charts(found: Probabilities, handover: Handover | None, measure: str) -> list[Chart]:
    errors = [Line("", [(100 * one["answered"], 100 * one["error"]) for one in found.cut_offs], DOTS)]
    caption = "The surest answers are on the left. Each dot is a cut-off."
    if handover:
        errors.append(Line("goal", [(0, 100 * handover.max_error), (100, 100 * handover.max_error)], DASHED))
    if handover and handover.threshold is not None:
        point = (100 * handover.answered, 100 * (handover.error or 0))
        errors.append(Line(f"threshold {handover.threshold:g}", [point], STAR | {"color": INK}))
        caption += " The star is the certified threshold."
    held, attempts = [Line("ideal", [(0, 0), (1, 100)], DASHED)], sum(one["attempts"] for one in found.bins)
    for one in found.bins:
        style = DOTS | {"color": BLUE, "markersize": 2 + 10 * (one["attempts"] / attempts) ** 0.5}
        held.append(Line("", [(one["probability"], 100 * one["accuracy"])], style))
    gap = f"Larger dots hold more answers. The mean gap from the ideal is {100 * found.calibration_error:.1f} points."
    return [
        Chart("Error against the share answered", caption, _svg(errors, "Answered (%)", "Error among those (%)")),
        Chart("Calibration", gap, _svg(held, "Probability", f"{measure} (%)")),
    ]


def training_charts(training: TrainingSummary, measure: str) -> list[Chart]:
    """A single epoch makes no curve, and so no chart."""

    def chart(title: str, caption: str, unit: str, factor: int, curves: dict[str, Any]) -> list[Chart]:
        points = {name: [(epoch + 1, factor * value) for epoch, value in own] for name, own in curves.items() if own}
        lines = [Line(name, own, DOTS) for name, own in points.items() if len(own) > 1]
        return [Chart(f"{title} during training", caption, _svg(lines, "Epoch", unit))] if lines else []

    curves = training.curves
    names = sorted(name for name in curves if name.startswith("val/accuracy"))
    scores = {name.removeprefix("val/accuracy").lstrip("_") or training.kind: curves[name] for name in names}
    training_loss = curves.get("train/loss") or curves.get("train/step_loss")
    losses = {"training": training_loss, "validation": curves.get("val/loss")}
    by_heart = "Lower is better. If it rises in validation alone, the model is learning its training problems by heart."
    return [
        *chart(f"The solver's {measure}", "On the validation problems.", f"{measure} (%)", 100, scores),
        *chart("The loss", by_heart, "Loss", 1, losses),
    ]


def _svg(lines: Sequence[Line], across: str, up: str) -> str:
    """A data URL: as an image, an SVG runs no script and shares no ids or styles with the page."""
    # Importing matplotlib takes longer than writing a small report, which often has no chart.
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    named = sorted((line for line in lines if line.name), key=lambda line: line.points[-1][1])
    height, file = max(HEIGHT, TOP + BOTTOM + LINE_HEIGHT * (len(named) + 1)), io.BytesIO()
    right = 0.2 + LETTER * max((len(_label(line.name)) for line in named), default=0)
    with rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text, in its own fonts
        figure = Figure(figsize=(WIDTH, height), layout="none")  # type: ignore[arg-type]
        axes = figure.add_axes((LEFT / WIDTH, BOTTOM / height, 1 - (LEFT + right) / WIDTH, 1 - (TOP + BOTTOM) / height))
        axes.set(xlabel=across, ylabel=up.capitalize())
        axes.locator_params(nbins=4)
        axes.locator_params(axis="x", integer=across in ("n", "Epoch"))
        for line in lines:
            axes.plot(*zip(*line.points, strict=True), **line.style)
        # The names stand in a column beside the plot, each tied to its point, so that none can overprint another.
        (low, high), gap = axes.get_ylim(), LINE_HEIGHT / (height - TOP - BOTTOM)
        (first, last), level = axes.get_xlim(), -gap
        for at, line in enumerate(named, 1):
            x, y = (line.points[-1][0] - first) / (last - first), (line.points[-1][1] - low) / (high - low)
            level = min(max(y, level + gap), 1 - gap * (len(named) - at))
            axes.plot([x, 1.03], [y, level], transform=axes.transAxes, color=FAINT, lw=0.6, clip_on=False, zorder=1.8)
            axes.text(1.04, level, _label(line.name), transform=axes.transAxes, va="center", color=INK)
        figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}"


def _label(name: str) -> str:
    """SVG is XML, which has no place for control characters."""
    text, half = "".join(sign if sign.isprintable() else " " for sign in name), MAX_LABEL_LENGTH // 2
    return text if len(text) <= MAX_LABEL_LENGTH else f"{text[: half - 1]}…{text[-half:]}"
