"""Builds a strategy from its name, for one solver."""

import asyncio
import logging
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from configs.errors import UserError
from generation.exports import prompts_hash, public_name
from generation.labelling.evidence import Evidence
from generation.labelling.labeller import Labeller
from generation.llm.model import LanguageModel
from generation.paraphrasing.types import PAPER_RANKING, type_code
from generation.problems.problem import Problem
from generation.runtime import Runtime
from generation.strategies import planners
from generation.strategies.names import Name
from generation.strategies.planners import Chooser, after_original, always
from generation.strategies.strategy import Planner, Strategy

if TYPE_CHECKING:
    from generation.strategies.selecting import Selector

log = logging.getLogger("parasolve")

USE_THE_FIXED_LIST = ("top_n", "paraphrases_only", "same_type", "paraphrase_vote", "best_per_instance")
LAYOUTS = {"paraphrases_only": planners.without_original, "paraphrase_vote": planners.each_apart}


class Catalogue:
    def __init__(
        self, runtime: Runtime, solver: LanguageModel, *, selector: str | None = None, solver_name: str = ""
    ) -> None:
        self.runtime, self._config, self._solver = runtime, runtime.config, solver
        self.solver_name = solver_name or public_name(solver.role.model)
        self._selector_source = selector or self._config.selector
        self._evidence: dict[Problem, asyncio.Task[Evidence]] = {}

    @cached_property
    def selector(self) -> "Selector":
        if self._selector_source is None:
            raise UserError("The selector strategy needs selector=FOLDER, the export of selector.train, or a Hub id.")
        from generation.strategies.selecting import Selector

        selector = Selector(self._selector_source)
        measured, now = selector.record.solver.get("model"), public_name(self._solver.role.model)
        if measured and measured != now:
            log.warning("The selector was trained for the solver %s, and may not help %s.", measured, now)
        if selector.record.prompts not in ("", prompts_hash()):
            log.warning("The selector was measured with other prompts than this version's.")
        return selector

    @cached_property
    def ranking(self) -> list[str]:
        """All twelve types, best first. Assign to it to use a ranking that was measured."""
        if given := self._config.fixed_types:
            return list(dict.fromkeys([*(type_code(code, "fixed_types") for code in given), *PAPER_RANKING]))
        return self.selector.record.ranking if self._selector_source else list(PAPER_RANKING)

    @cached_property
    def ranked_on(self) -> list[str]:
        """Fingerprints of the problems that chose the ranking."""
        from_selector = self._selector_source and not self._config.fixed_types
        return self.selector.record.trained_on if from_selector else []

    def count(self, name: Name) -> int | None:
        """The n that the strategy uses."""
        if name.n or name.method == "original":
            return name.n
        if name.type and name.method == "paraphrases_only":
            return 1
        return self.selector.record.n if name.method == "selector" else self._config.n

    def strategy(self, name: Name) -> Strategy:
        hindsight = name.method == "best_per_instance"
        return self.assemble(str(name), self._planner(name), hindsight=hindsight)

    def assemble(self, name: str, planner: Planner, *, hindsight: bool = False) -> Strategy:
        return Strategy(name, planner, self._solver, self.runtime.grader, hindsight)

    def augmented(self, choose: Chooser) -> Planner:
        return planners.paraphrased(self.runtime.paraphraser, choose, after_original)

    def _planner(self, name: Name) -> Planner:
        n = self.count(name) or 1
        if name.method in ("original", "self_consistency"):
            return planners.samples(n)
        if name.method == "repeat":
            return planners.repeated(n)
        layout = LAYOUTS.get(name.method, after_original)
        return planners.paraphrased(self.runtime.paraphraser, self._chooser(name, n), layout)

    def _chooser(self, name: Name, n: int) -> Chooser:
        if name.method == "random_n":
            return planners.at_random(n, self._config.seed)
        if name.method == "selector":
            selector = self.selector
            return lambda problem, run: selector.choose(problem, n)
        if name.method == "best_per_instance":
            return lambda problem, run: self._best_in_hindsight(problem, n)
        if name.type or name.method == "same_type":
            return always([name.type or self.ranking[0]] * n)
        return always(self.ranking[:n])

    async def _best_in_hindsight(self, problem: Problem, n: int) -> Sequence[str]:
        if problem not in self._evidence:
            search = Labeller(self.runtime, self._solver).every_type(problem)
            self._evidence[problem] = asyncio.create_task(search)
        evidence = await self._evidence[problem]
        return evidence.best(n, self.ranking)
