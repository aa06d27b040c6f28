"""Answers and compares from Python, in a notebook too. selector.api adds training."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from configs.command import log, log_to_stderr
from configs.errors import UserError
from configs.loading import as_arguments, load_config
from configs.schema import Config
from evaluation.notebook import ResultsDict, Table, checked, rows_of, source_of_table
from generation.exports.adopting import as_measured, file_settings
from generation.llm.chat import Reply
from generation.planning import to_run_any
from generation.problems.loading import typed_problem
from generation.problems.problem import Problem
from generation.runtime import Runtime
from generation.strategies.attempt import Attempt
from generation.strategies.batch import attempt_all
from generation.strategies.catalogue import Catalogue
from generation.strategies.strategy import Strategy
from generation.tasks.judge import CannotTell

__all__ = ["Parasolve", "Solution", "UserError"]

Columns = Mapping[str, Any] | None


@dataclass(frozen=True)
class Solution:
    """The answer to one problem, and how it was reached."""

    answer: str | None
    replies: list[str]  # several where the strategy votes
    paraphrases: list[tuple[str, str]]  # the variant and the text of each that the solver saw
    tokens: int
    confidence: float | None = None  # where the strategy votes, the share of its calls that gave this answer
    variants: list[str] = field(default_factory=list)  # those that the solver was shown
    reply: str = ""  # the one that gave the answer
    probability: float | None = None  # the estimated chance that the answer is right, where one was fitted
    abstained: bool = False  # that chance is under the threshold of goal.max_error
    model: str = ""  # that wrote the reply
    failure: str | None = None  # from solve_all: why this problem has no reply


class Parasolve:
    """Takes the commands' settings, as keywords with nested dicts or as "key=value" strings.

    Close it, or use it in a `with` block, to stop any vLLM that it started. A later call starts that again.
    """

    def __init__(self, *arguments: str, **settings: Any) -> None:
        self._arguments = [*arguments, *as_arguments(settings)]
        self._trained: list[str] = []  # the further arguments that name what `train` made
        self._strategies: dict[tuple[str | None, str], Strategy] = {}
        _ = self._catalogue  # so that a mistake shows here

    def rank_types(self, problem: str) -> dict[str, float]:
        """The selector's score for each variant, best first."""
        scores = self._runtime.stages.run(self._catalogue.trained.selector.score(self._problem(problem)))
        return dict(sorted(scores.items(), key=lambda pair: -pair[1]))

    def rewrite(self, question: str) -> str:
        """The rewriter's wording, or the question itself where the rewrite fails its checks."""
        rewrite = self._runtime.stages.run(self._catalogue.trained.rewriter.rewrite(self._problem(question)))
        return question if rewrite.fault else rewrite.text

    def solve(
        self, problem: str, *, strategy: str | None = None, choices: Sequence[str] = (), columns: Columns = None
    ) -> Solution:
        """`columns` fill the other placeholders of your prompt."""
        asked = self._problem(problem, choices, columns)
        return _answered(self._runtime.stages.run(self._strategy(strategy, asked).attempt(asked)))

    async def solve_async(
        self, problem: str, *, strategy: str | None = None, choices: Sequence[str] = (), columns: Columns = None
    ) -> Solution:
        """As `solve`, from any event loop. Many can be awaited at once."""
        asked = self._problem(problem, choices, columns)
        work = self._runtime.stages.start(self._strategy(strategy, asked).attempt(asked))
        return _answered(await asyncio.wrap_future(work))

    def solve_all(self, problems: Table, *, strategy: str | None = None) -> list[Solution]:
        """Answers texts, or rows with `problem`, concurrently and in order. One that fails has a `failure`."""
        rows = [row if isinstance(row, Mapping) else {"problem": row} for row in rows_of("problems", problems)]
        asked = [self._problem(row.get("problem"), row.get("choices") or (), row) for row in rows]
        solutions = {}
        for kind, chosen in {one.kind: self._strategy(strategy, one) for one in asked}.items():
            alike = {at: one for at, one in enumerate(asked) if one.kind == kind}
            [made] = attempt_all(self._runtime.stages, "solve", [chosen], list(alike.values()), 1, lambda _: None)
            solutions |= {at: _solution(attempt) for at, [attempt] in zip(alike, made, strict=True)}
        return [solutions[at] for at in range(len(asked))]

    def grade(self, reply: str, gold: str, *, problem: str = "?", columns: Columns = None) -> bool:
        """A judge or a function of your own may need the `problem` and its `columns`."""
        if gold is None:
            raise UserError("gold is None. Give the right answer.")
        asked = replace(self._problem(problem, (), columns), answers=(str(gold),))
        checker, given = self._runtime.checker, Reply(checked("reply", reply, str, "text"), "stop", 0, 0)
        try:
            return self._runtime.stages.run(checker.grade(asked, given, checker.reader.read(asked, given)))
        except CannotTell as failure:
            raise UserError(f"The grader has no verdict: {failure}.") from None

    def compare(
        self, problems: Table, strategies: str | Sequence[str] = (), *, out_dir: str | Path | None = None, **more: Any
    ) -> ResultsDict | None:
        """Gives what `parasolve evaluate` would write to results.json, or None in a dry run.

        With `out_dir`, that file is written there, with attempts.jsonl and report.html. `more` are the tables `val`
        and `attempts`, and settings for this call.
        """
        from evaluation.evaluate import compare_strategies
        from evaluation.experiment import Experiment
        from evaluation.terminal import save

        folder = None if out_dir is None else Path(checked("out_dir", out_dir, str | Path, "a path")).expanduser()
        # A named strategy spares a second warning about the export's own.
        more |= {"test": problems, "benchmarks": [], "strategy": "original"}
        more |= {"strategies": strategies} if strategies else {}
        with self._job(self._trained, more) as given:
            config = as_measured(given, only_answers=False)
            config.data = file_settings(config)
            with Runtime(config) as runtime, Experiment(config, runtime.stages) as experiment:
                results = compare_strategies(runtime, experiment, folder)
                if results and folder:
                    save(results, experiment.attempt_rows(), folder)
        return ResultsDict(results) if results else None

    def close(self) -> None:
        self._strategies.clear()
        vars(self).pop("_catalogue", None)
        if runtime := vars(self).pop("_runtime", None):
            runtime.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def _runtime(self) -> Runtime:
        config = as_measured(self._load(self._trained), only_answers=False)
        if config.dry_run:
            raise UserError("Give dry_run=True to `train` or `compare`, or use `parasolve solve`.")
        return Runtime(config, long_lived=True)

    @cached_property
    def _catalogue(self) -> Catalogue:
        catalogue = self._runtime.catalogue()
        self._runtime.models.expect(*to_run_any(self._runtime, catalogue))
        return catalogue

    def _load(self, more: Sequence[str], defaults: Sequence[str] = ()) -> Config:
        return load_config(*self._arguments, *more, defaults=["config=", "out_dir=checkpoints/api", *defaults])

    @contextmanager
    def _job(self, arguments: Sequence[str], more: dict[str, Any], defaults: Sequence[str] = ()) -> Iterator[Config]:
        """Gives the settings for work that has a Runtime of its own, and takes its tables out of `more`."""
        tables = {
            part: table for part in ("train", "val", "test", "attempts") if (table := more.pop(part, None)) is not None
        }
        arguments = [*arguments, *as_arguments(more)]
        cache_dir = self._load(arguments).cache_dir
        try:
            sources = {part: source_of_table(part, table, cache_dir) for part, table in tables.items()}
            config = self._load([*arguments, *as_arguments({"data": sources})], defaults)
            if not config.given & {"data.train", "data.test", "data.attempts", "data.labels"}:
                raise UserError("There are no problems. Give a path, a list of dicts or a DataFrame.")
            self.close()  # or a second vLLM would start beside the one that answers
            if not log.hasHandlers():
                log_to_stderr()
            yield config
        except OSError as error:
            raise UserError(str(error)) from None

    def _problem(self, text: Any, choices: Sequence[str] = (), columns: Columns = None) -> Problem:
        checked("A problem", text, str, "text")
        checked("columns", columns, Mapping | None, "a dict")
        options = [str(choice) for choice in rows_of("choices", choices or ())]
        return typed_problem(text, self._runtime.config.data.kind, options, columns or {})

    def _strategy(self, name: str | None, problem: Problem) -> Strategy:
        self._runtime.task.check_columns([problem])
        if (key := (checked("strategy", name, str | None, "a name"), problem.kind)) not in self._strategies:
            name = name or self._runtime.config.strategy or "original"
            self._strategies[key] = self._catalogue.deployed(name, problem.kind)
        return self._strategies[key]


def _solution(attempt: Attempt) -> Solution:
    return Solution(
        answer=attempt.answer,
        replies=[reply.text for reply in attempt.replies],
        paraphrases=[(one.type, one.text) for one in attempt.shown],
        tokens=attempt.usage.tokens,
        confidence=attempt.confidence,
        variants=attempt.variants,
        reply=attempt.chosen.reply.text if attempt.chosen.reply else "",
        probability=attempt.probability,
        abstained=attempt.abstained,
        model=attempt.chosen.model,
        failure=attempt.failure,
    )


def _answered(attempt: Attempt) -> Solution:
    if attempt.failure or attempt.chosen.reply is None:
        raise UserError(f"There is no answer: {attempt.failure}.")
    return _solution(attempt)
