"""The ways to word a problem for the solver."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Sequence

from generation.paraphrasing.paraphrase import Paraphrase
from generation.paraphrasing.paraphraser import Paraphraser
from generation.paraphrasing.types import CODES, in_taxonomy_order
from generation.problems.problem import Problem
from generation.strategies.prompts import solver_prompt
from generation.strategies.strategy import Plan, Planner

# Picks the paraphrase types for a problem and a run. A type named twice gets two different paraphrases.
Chooser = Callable[[Problem, int], Awaitable[Sequence[str]]]
# Builds the prompts from a problem and its usable paraphrases.
Layout = Callable[[Problem, list[Paraphrase]], list[str]]


def samples(count: int) -> Planner:
    async def plan(problem: Problem, run: int) -> Plan:
        return Plan([solver_prompt(problem, problem.text)] * count)

    return plan


def repeated(count: int) -> Planner:
    async def plan(problem: Problem, run: int) -> Plan:
        return Plan([solver_prompt(problem, problem.text, [Paraphrase("", problem.text)] * count)])

    return plan


def paraphrased(paraphraser: Paraphraser, choose: Chooser, layout: Layout) -> Planner:
    async def plan(problem: Problem, run: int) -> Plan:
        chosen = await choose(problem, run)
        # Taxonomy order makes one set of types one prompt, and so one cache entry.
        wanted = [(code, variant) for code in in_taxonomy_order(chosen) for variant in range(chosen.count(code))]
        calls = [paraphraser.paraphrase(problem, *one) for one in wanted]
        paraphrases = [await calls[0]] if len(calls) == 1 else await asyncio.gather(*calls)
        return Plan(layout(problem, [one for one in paraphrases if not one.fault]), paraphrases)

    return plan


def rewritten(*rewriters: Callable[[Problem], Awaitable[Paraphrase]]) -> Planner:
    """Each rewrite takes the question's place. One with a fault falls back to the original."""

    async def plan(problem: Problem, run: int) -> Plan:
        rewrites = await asyncio.gather(*(rewrite(problem) for rewrite in rewriters))
        return Plan([solver_prompt(problem, problem.text if one.fault else one.text) for one in rewrites], rewrites)

    return plan


def after_original(problem: Problem, paraphrases: list[Paraphrase]) -> list[str]:
    return [solver_prompt(problem, problem.text, paraphrases)]


def without_original(problem: Problem, paraphrases: list[Paraphrase]) -> list[str]:
    return [solver_prompt(problem, paraphrases[0].text, paraphrases[1:])] if paraphrases else []


def each_apart(problem: Problem, paraphrases: list[Paraphrase]) -> list[str]:
    return [solver_prompt(problem, text) for text in [one.text for one in paraphrases] or [problem.text]]


def always(codes: Sequence[str]) -> Chooser:
    async def choose(problem: Problem, run: int) -> Sequence[str]:
        return codes

    return choose


def at_random(count: int, seed: int) -> Chooser:
    async def choose(problem: Problem, run: int) -> Sequence[str]:
        return random.Random(f"{seed} {run} {problem.text}").sample(CODES, count)

    return choose
