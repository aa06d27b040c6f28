"""Parasolve from Python. Its methods block, and work in a notebook too."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, Self

from configs.errors import UserError
from configs.loading import load_config
from evaluation.results import summarise
from evaluation.run import evaluate
from generation.llm.chat import Reply
from generation.paraphrasing.types import CODES
from generation.problems.loading import typed_problem
from generation.problems.problem import Problem
from generation.runtime import Runtime
from generation.strategies.catalogue import Catalogue
from generation.strategies.deployment import as_measured, deployed_strategy, file_settings
from generation.strategies.strategy import Strategy

__all__ = ["Parasolve", "Solution", "UserError"]


@dataclass(frozen=True)
class Solution:
    answer: str | None
    replies: list[str]  # several where the strategy votes
    paraphrases: list[tuple[str, str]]  # the type and the text of each that the solver saw
    tokens: int


class Parasolve:
    """Takes the commands' arguments: `Parasolve("selector=me/selector", "solver.base_url=...")`.

    Close it, or use it in a `with` block, to stop any vLLM that it started.
    """

    def __init__(self, *settings: str) -> None:
        self._config = as_measured(load_config(*settings, defaults=["config=", "out_dir=checkpoints/api"]))
        if self._config.dry_run:
            raise UserError("dry_run is for the commands. Use generation.solve or evaluation.run.")
        self._strategies: dict[str | None, Strategy] = {}
        self._runtime = Runtime(self._config)
        self._catalogue = Catalogue(self._runtime, self._runtime.solver)
        self._trained = self._catalogue.trained

    def rank_types(self, problem: str) -> dict[str, float]:
        """The selector's score for each of the twelve types, best first."""
        [scores] = self._trained.selector.scores([self._problem(problem).text])
        return dict(sorted(zip(CODES, scores, strict=True), key=lambda pair: -pair[1]))

    def rewrite(self, question: str) -> str:
        """The rewriter's wording, or the question itself where the rewrite fails its checks."""
        rewrite = self._runtime.stages.run(self._trained.rewriter.rewrite(self._problem(question)))
        return question if rewrite.fault else rewrite.text

    def solve(self, problem: str, *, strategy: str | None = None, choices: Sequence[str] = ()) -> Solution:
        if strategy not in self._strategies:
            self._strategies[strategy] = deployed_strategy(self._catalogue, strategy)
        asked = typed_problem(problem, self._config.data.kind, choices)
        attempt = self._runtime.stages.run(self._strategies[strategy].attempt(asked))
        if attempt.failure:
            raise UserError(f"There is no answer: {attempt.failure}.")
        paraphrases = [(one.type, one.text) for one in attempt.shown]
        return Solution(attempt.answer, [reply.text for reply in attempt.replies], paraphrases, attempt.usage.tokens)

    def grade(self, reply: str, gold: str) -> bool:
        problem = replace(typed_problem("?", self._config.data.kind), answers=(str(gold),))
        grader = self._runtime.grader
        return self._runtime.stages.run(grader.is_correct(problem, grader.answer(problem, Reply(reply, "stop", 0, 0))))

    def compare(self, problems: str, strategies: str | Sequence[str] = ()) -> dict[str, Any]:
        """What evaluation.run would write to results.json. `problems` is a file, a benchmark or a Hub id."""
        config = deepcopy(self._config)
        named = [strategies] if isinstance(strategies, str) else list(strategies)
        config.data = file_settings(config)
        config.benchmarks, config.strategies = [str(problems)], named or config.strategies
        outcomes, notes = evaluate(config, self._runtime)
        return summarise(outcomes, config, notes)

    def close(self) -> None:
        self._runtime.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _problem(self, text: str) -> Problem:
        return typed_problem(text, self._config.data.kind)
