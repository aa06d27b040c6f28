"""An experiment: measures strategies on test problems, recommends one, and gathers it all into results."""

import logging
import random
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict
from typing import Any

from configs.schema import Config
from evaluation import statistics
from evaluation.finding import state_finding
from evaluation.measurement import AttemptSpool, Measurement, measure
from evaluation.recommendation import choose_finalists, recommend
from evaluation.results import Recommendation, ResultRow, Results, VariantEffect
from evaluation.serve_command import serve_command
from evaluation.summarising import summarise
from generation.exports.describing import prompts_hash, public_settings
from generation.exports.record import public_name
from generation.llm.cache import digest
from generation.llm.stages import Stages
from generation.problems.loading import source_of
from generation.problems.parts import Splits, overlap_notes, split_off
from generation.problems.problem import Kind, Problem
from generation.strategies.catalogue import Catalogue
from generation.strategies.names import Name
from generation.tasks.answers import grader_version
from generation.tasks.checker import MANY_UNREADABLE, UNREADABLE_ADVICE

log = logging.getLogger("parasolve")

SAMPLE_NOTE = "The bundled sample is model-written. It shows the workflow, and is too small to show a gain."
REPLAY_NOTE = "These figures are a replay of recorded attempts. No model was called."
USEFUL_GAIN = 0.05  # a test that cannot detect so much gets a warning


def strategies_to_test(config: Config, catalogue: Catalogue, usual: Sequence[Name], kind: Kind) -> list[Name]:
    """The baseline, then the user's strategies or else the `usual` ones and the candidates, and the rivals of each.

    One that cannot run is refused here, before any call.
    """
    candidates = catalogue.candidates(kind) if config.recommend else []
    names = catalogue.names(config.strategies) or [*usual, *candidates]
    if catalogue.other:
        names += [name._replace(other=True) for name in names if name.facts.export == "selector" and not name.other]
    names = list(dict.fromkeys([catalogue.baseline, *names]))
    counted = {name._replace(n=catalogue.count(name)) for name in names}
    rivals = (name._replace(method=method) for name in list(names) if not name.other for method in name.facts.rivals)
    names += dict.fromkeys(one for one in rivals if one._replace(n=catalogue.count(one)) not in counted)
    for name in names:
        catalogue.check(name, kind)
    return names


def say_what_a_test_can_detect(problems: Sequence[Problem], runs: int, instead: str) -> None:
    """Before any spending. `instead` is what to run if the test is too small."""
    units = len({problem.group or index for index, problem in enumerate(problems)})
    gain, size = statistics.detectable_gain(units, runs), f"{len(problems):,} problems"
    size += f" in {units:,} groups" if units < len(problems) else ""
    if round(gain, 2) <= USEFUL_GAIN:
        log.info("A test on %s can detect a gain of about %.1f points.", size, 100 * gain)
        return
    log.warning(
        "A test on %s can detect only a gain of about %.0f points or more, so it may well end unclear. To detect %.0f "
        "points takes about %d test problems.%s",
        *(size, 100 * gain, 100 * USEFUL_GAIN, round(units * (gain / USEFUL_GAIN) ** 2, -1), instead and f" {instead}"),
    )


class Experiment(AbstractContextManager["Experiment"]):
    """Use it in a `with` block, since it keeps the replies in a temporary file."""

    def __init__(self, config: Config, stages: Stages) -> None:
        self._config, self._stages, self._spool = config, stages, AttemptSpool()
        self.outcomes: list[Measurement] = []
        self.recommendations: list[Recommendation] = []
        self.notes: list[str] = []
        self.variants: list[VariantEffect] = []

    def __exit__(self, *_: object) -> None:
        self._spool.close()

    def run(
        self,
        catalogue: Catalogue,
        names: Sequence[Name],
        benchmark: str,
        problems: Sequence[Problem],
        validation: Sequence[Problem] = (),
    ) -> None:
        """Tests the strategies, and recommends one. Without `validation`, half of the test problems choose it."""
        config, ratio = self._config, self._config.budget.token_ratio
        candidates = [name for name in names if not name.facts.hindsight and not name.other]
        is_choice = config.recommend and len(candidates) > 2
        finalists, basis = candidates[1:], ""
        if is_choice and validation:
            found = measure(
                self._stages, "choose a strategy", catalogue, candidates, validation, runs=config.validation.runs
            )
            finalists = choose_finalists(found, ratio)
            basis = (
                f"The choice among {len(candidates)} strategies was made on {len(validation):,} validation problems."
            )
        outcomes = measure(
            *(self._stages, f"test on {benchmark}", catalogue, names, problems),
            runs=config.runs,
            benchmark=benchmark,
            on_settled=self._spool.take,
        )
        self.outcomes += outcomes
        if config.dry_run or not config.recommend or len(candidates) < 2:
            return
        outcomes = [one for one in outcomes if one.name in candidates]
        if is_choice and not validation:
            ordered = sorted(
                problems, key=lambda problem: random.Random(f"half {problem.group or problem.text}").random()
            )
            first, second = map(set, split_off(ordered, len(ordered) // 2, lambda problem: problem))
            finalists = choose_finalists([one.on(first) for one in outcomes], ratio) if first and second else []
            outcomes = [one.on(second) for one in outcomes] if second else outcomes
            basis = (
                f"With no data.val, {len(first):,} of the test problems chose among {len(candidates)} strategies, and "
                "the others confirmed the choice."
            )
        if any(one.is_baseline and one.graded for one in outcomes):
            self.recommend(catalogue, recommend(finalists, outcomes, ratio, basis), problems[0].kind)

    def run_on_parts(self, catalogue: Catalogue, names: Sequence[Name], parts: Splits) -> None:
        """Tests a model that was just trained on these parts."""
        source = source_of(self._config.data, "test")
        self.notes += [SAMPLE_NOTE] * (source == "sample") + overlap_notes(parts.train, parts.test)
        if any(name.uses_ranking for name in names):
            self.notes.append(catalogue.describe_ranking())
        self.run(catalogue, names, public_name(source or "held-out problems"), parts.test, parts.val)

    def recommend(self, catalogue: Catalogue, recommendation: Recommendation, kind: Kind) -> None:
        [name] = catalogue.names([recommendation.strategy])
        recommendation.command = serve_command(self._config, catalogue, name, kind)
        self.recommendations.append(recommendation)

    def attempt_rows(self) -> Iterator[dict[str, Any]]:
        return self._spool.rows(self.outcomes)

    def results(self) -> Results:
        rows, comparisons = summarise(self.outcomes)
        baselines = [one for one in self.outcomes if one.is_baseline]
        is_replay = self._config.data.attempts is not None
        warnings = _unreadable_warnings(rows) if self._config.grader == "auto" or self._config.answer.pattern else []
        if warnings:
            for row in rows:
                row.problems_to_settle = None  # more problems would settle nothing
        finding = state_finding(rows, comparisons)
        verdicts = {(row.solver, row.benchmark, row.strategy): row.verdict for row in rows}
        if any(
            one.ci95[0] > 0 and verdicts[one.solver, one.benchmark, one.strategy] != "better"
            for one in self.recommendations
        ):
            finding += (
                " The table's verdicts allow for every comparison in it. The recommendation had only its finalists to"
                " confirm, which takes less evidence."
            )
        return Results(
            finding=finding,
            rows=rows,
            comparisons=comparisons,
            recommendations=self.recommendations,
            warnings=warnings,
            notes=[*[REPLAY_NOTE] * is_replay, *self.notes, *([] if is_replay else _cost_notes(rows, self._config))],
            variants=self.variants,
            replayed=is_replay,
            hashes={
                "prompts": prompts_hash(),
                "grader": grader_version(),
                "data": {one.benchmark: _data_hash(one.problems) for one in baselines},
            },
            settings=public_settings(asdict(self._config)),
        )


def _unreadable_warnings(rows: Sequence[ResultRow]) -> list[str]:
    return [
        f"No answer could be read in {row.no_answer:,} of the {row.attempts - row.failed:,} replies on "
        f"{row.benchmark}, so these figures say more about the form of the replies than about the model. "
        + (
            f"{row.cut_off:,} replies were cut off: raise solver.max_tokens."
            if 2 * row.cut_off > row.no_answer
            else UNREADABLE_ADVICE
        )
        for row in rows
        if row.is_baseline and row.no_answer > MANY_UNREADABLE * (row.attempts - row.failed)
    ]


def _cost_notes(rows: Sequence[ResultRow], config: Config) -> list[str]:
    notes = []
    if untimed := sum(row.untimed for row in rows):
        notes.append(f"{untimed:,} attempts have no time, since their replies were stored without one.")
    if any(row.dollars for row in rows) and not all(role.is_priced for role in config.solvers or [config.solver]):
        notes.append("The solver has no price, so the dollars are only those of the other models.")
    return notes


def _data_hash(problems: Sequence[Problem]) -> str:
    return digest(sorted((one.text, one.choices, one.answers) for one in problems)).hex()[:16]
