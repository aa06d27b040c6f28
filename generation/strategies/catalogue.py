"""Builds a strategy from its name, for one solver."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from generation.exports import public_name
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
from generation.strategies.trained import TrainedModels

USE_THE_FIXED_LIST = ("top_n", "paraphrases_only", "same_type", "paraphrase_vote", "best_per_instance")
LAYOUTS = {"paraphrases_only": planners.without_original, "paraphrase_vote": planners.each_apart}
ANY_RIGHT = ("potential", "potential_resamples")
RESAMPLING_TEMPERATURE = 0.7  # for a greedy solver, whose resamples would all be the same


class Catalogue:
    """`changes` are settings to use in place of the run's, such as selector=FOLDER."""

    def __init__(self, runtime: Runtime, solver: LanguageModel, *, solver_name: str = "", **changes: object) -> None:
        self.runtime, self._solver = runtime, solver
        self._config = replace(runtime.config, **changes)  # type: ignore[arg-type]
        self.solver_name = solver_name or public_name(solver.role.model)
        self.trained = TrainedModels(self._config, runtime, solver.role)
        self._evidence: dict[Problem, asyncio.Task[Evidence]] = {}

    @cached_property
    def ranking(self) -> list[str]:
        """All twelve types, best first. Assign to it to use a ranking that was measured."""
        if given := self._config.fixed_types:
            return list(dict.fromkeys([*(type_code(code, "fixed_types") for code in given), *PAPER_RANKING]))
        return self.trained.selector.record.ranking if self._config.selector else list(PAPER_RANKING)

    @cached_property
    def ranked_on(self) -> list[str]:
        """Fingerprints of the problems that chose the ranking."""
        from_selector = self._config.selector and not self._config.fixed_types
        return self.trained.selector.record.trained_on if from_selector else []

    def count(self, name: Name) -> int | None:
        """The n that the strategy uses."""
        if name.n or not name.most_n:
            return name.n
        if name.type and name.method == "paraphrases_only":
            return 1
        if self._config.selector and "n" not in self.runtime.config.given:
            return min(self.trained.selector.record.n, name.most_n)
        return min(self._config.n, name.most_n)

    def strategy(self, name: Name) -> Strategy:
        return Strategy(
            str(name),
            self._planner(name),
            self._solver_for(name),
            self.runtime.grader,
            hindsight=name.method in ("best_per_instance", *ANY_RIGHT),
            any_right=name.method in ANY_RIGHT,
            examples=self.trained.retriever(name.retriever).examples if name.retriever else None,
        )

    def assemble(self, name: str, planner: Planner) -> Strategy:
        return Strategy(name, planner, self._solver, self.runtime.grader)

    def augmented(self, choose: Chooser) -> Planner:
        return planners.paraphrased(self.runtime.paraphraser, choose, after_original)

    def _solver_for(self, name: Name) -> LanguageModel:
        role = self._solver.role
        if name.method == "potential_resamples" and not role.temperature:
            return self._solver.with_sampling(temperature=RESAMPLING_TEMPERATURE)
        if name.method == "lora":
            if role.backend == "openai":
                role = replace(role, backend="transformers", base_url=None, input_price=0, output_price=0)
            return self.runtime.models.get("lora", replace(role, model=str(self.trained.folder("lora")), cache_id=None))
        return self._solver

    def _planner(self, name: Name) -> Planner:
        n = self.count(name) or 1
        if name.method in ("original", "lora", "self_consistency", "potential_resamples"):
            return planners.samples(n)
        if name.method == "repeat":
            return planners.repeated(n)
        if name.method == "rewriter":
            return planners.rewritten(self.trained.rewriter.rewrite)
        if name.method == "potential":
            return planners.rewritten(*self.trained.rewriter.perturbed(n))
        layout = LAYOUTS.get(name.method, after_original)
        return planners.paraphrased(self.runtime.paraphraser, self._chooser(name, n), layout)

    def _chooser(self, name: Name, n: int) -> Chooser:
        if name.method == "random_n":
            return planners.at_random(n, self._config.seed)
        if name.method == "selector":
            selector = self.trained.selector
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
