"""Words what the terminal shows when a run ends: the few strategies that matter, and what to do. The report has all."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from evaluation.advice import choice_in_words, cost_in_words, handover_in_words, loss_in_words
from evaluation.caveats import SAMPLE_NOTE
from evaluation.finding import doubts, headline, subject_row
from evaluation.presenter import Block, Columns, drift_in_words, overlap_in_words, score_cells
from evaluation.results import Recommendation, ResultRow, Results, TableKey, TrainingSummary
from parasolve_core.strategies import METHODS

FEW_ROWS = 5  # a table of no more strategies is shown whole


def ending(results: Results, report: Path) -> Iterator[Block]:
    """Yields a short table and a conclusion for each solver and benchmark, and then where to go next.

    Args:
        results: What the experiment found.
        report: Where the report was written.
    """
    # There is at most one caveat: a warning, or else the note on the sample, or else a doubt about the headline.
    is_sample = SAMPLE_NOTE in results.notes
    if results.warnings:
        yield _first_warning(results.warnings)
    if results.training:
        yield f"\n{_training_in_words(results.training)}"
    for table, rows in results.tables().items():
        shown = _rows_that_matter(results, table)
        yield f"\n{_caption(results, rows, shown)}"
        yield _short_table(shown, results.measure)
        yield ""
        yield from _conclusion(results, table, with_doubt=not results.warnings and not is_sample)
    if is_sample and not results.warnings:
        yield SAMPLE_NOTE
    yield from drift_in_words(results)
    yield f"Report: {report}"
    for recommendation in results.recommendations:
        if recommendation.command:
            yield f"Next: {recommendation.command}"


def _first_warning(warnings: Sequence[str]) -> str:
    first, *others = warnings
    if others:
        return f"Warning: {first} The report has {len(others)} more."
    return f"Warning: {first}"


def _training_in_words(training: TrainingSummary) -> str:
    sentence = f"The {training.kind} was trained on {training.trained_on:,} problems"
    if training.base_model:
        sentence += f", starting from {training.base_model}"
    return f"{sentence}."


def _rows_that_matter(results: Results, table: TableKey) -> list[ResultRow]:
    """The baseline, the headline's strategy, the most accurate one, and the best trained one with its rivals.

    Strategies that the user named are all shown.
    """
    rows = results.tables()[table]
    usable = [row for row in rows if row.is_usable_alternative]
    if len(rows) <= FEW_ROWS or results.settings.get("strategies") or not usable:
        return rows

    subject = subject_row(results, table)
    names = {rows[0].strategy, subject.strategy, max(usable, key=lambda row: row.delta).strategy}
    trained = [row for row in usable if METHODS[row.method].export]
    if trained:
        # Its rivals are what tells whether the training was worth it.
        leader = max(trained, key=lambda row: (row is subject, row.delta))
        names.add(leader.strategy)
        names.update(rival.against for rival in results.comparisons_in(table) if rival.strategy == leader.strategy)
    return [row for row in rows if row.strategy in names]


def _caption(results: Results, rows: Sequence[ResultRow], shown: Sequence[ResultRow]) -> str:
    baseline = rows[0]
    caption = f"{baseline.solver} on {baseline.benchmark}, {baseline.problems:,} problems"
    if results.replayed:
        caption += ", as a replay of recorded attempts"
    if len(shown) < len(rows):
        caption += f" ({len(shown)} of {len(rows)} strategies)"
    return " ".join([f"{caption}.", *overlap_in_words(baseline)])


def _short_table(rows: Sequence[ResultRow], measure: str) -> Columns:
    columns = score_cells(rows, measure)
    costs = [f"{row.cost_ratio:.2f}×" if row.cost_ratio else "" for row in rows]
    if any(costs):
        columns[rows[0].cost_unit] = costs
    columns["strategy"] = [f"{row.strategy} (uses the gold)" if row.hindsight else row.strategy for row in rows]
    return columns


def _conclusion(results: Results, table: TableKey, *, with_doubt: bool) -> Iterator[str]:
    recommendation = results.recommendation_in(table)
    if recommendation:
        yield _choice_explained(recommendation, subject_row(results, table))

    finding = [headline(results, table)]
    if with_doubt:
        finding += doubts(results, table)[:1]
    yield " ".join(finding)

    if recommendation:
        if recommendation.loss_bound is not None:
            yield loss_in_words(recommendation)
        if recommendation.handover:
            yield handover_in_words(recommendation.handover, is_agreement=results.measure == "agreement")
        yield cost_in_words(recommendation)


def _choice_explained(recommendation: Recommendation, row: ResultRow) -> str:
    """Says what to use and what it does, since a strategy's name tells a new user little."""
    if row.is_baseline or not row.description:
        return choice_in_words(recommendation)
    action = row.description.split(". ")[0].removesuffix(".")  # a description begins with a verb, such as "Asks"
    sentence = f"Use {recommendation.strategy}, which {action[0].lower()}{action[1:]}."
    if row.method == "best_variant" and len(row.picks) == 1:  # in cross-fitting, the folds may each have their own
        [variant] = row.picks
        sentence += f" That is {variant}."
    return sentence
