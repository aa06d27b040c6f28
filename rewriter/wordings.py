"""Paraphrases questions, drops what has drifted, and asks the target model which wordings it can answer."""

import asyncio
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

from configs.roles import Role
from configs.schema import Config
from generation.labelling.labeller import FIRST_TRIAL
from generation.paraphrasing.leaks import leaks_answer
from generation.paraphrasing.paraphrase import Paraphrase
from generation.paraphrasing.paraphraser import Paraphraser
from generation.paraphrasing.types import ORIGINAL
from generation.problems.problem import Problem
from generation.runtime import Runtime
from generation.strategies.planners import samples
from generation.strategies.strategy import Strategy
from rewriter import types
from rewriter.filters import MeaningFilter


@dataclass
class Wording:
    problem: Problem
    type: str
    text: str
    fault: str | None = None
    score: float | None = None  # the filter's
    preferred: bool | None = None  # None where the target was not asked, or its call failed


def try_wordings(runtime: Runtime, problems: Sequence[Problem]) -> list[list[Wording]]:
    """For each problem, the original and then its paraphrases."""
    config = runtime.config
    meaning = None if config.pairs.filter == "none" or config.dry_run else MeaningFilter(config.pairs)
    paraphraser = _paraphraser(runtime)
    paraphraser.writer.needed_next.append(runtime.solver)

    async def reword(problem: Problem) -> list[Wording]:
        wanted = _wanted(config, paraphraser, problem)
        if config.pairs.types == "none":  # each variant waits for those before it
            return _wordings(problem, [await paraphraser.paraphrase(problem, *one) for one in wanted])
        return _wordings(problem, await asyncio.gather(*(paraphraser.paraphrase(problem, *one) for one in wanted)))

    found = runtime.stages.map("paraphrase", reword, problems)
    if meaning is not None:
        sound = [one for wordings in found for one in wordings[1:] if not one.fault]
        scores = meaning.scores([one.problem.text for one in sound], [one.text for one in sound])
        for one, score in zip(sound, scores, strict=True):
            one.score, one.fault = score, "drifted" if score < meaning.threshold else None
    runtime.stages.run(runtime.models.free_all_but(runtime.solver))
    plain = Strategy("wording", samples(1), runtime.solver, runtime.grader)

    async def ask(wording: Wording) -> None:
        wording.preferred = (await plain.attempt(replace(wording.problem, text=wording.text), FIRST_TRIAL)).correct

    runtime.stages.map("ask the target", ask, [one for wordings in found for one in wordings if not one.fault])
    return found


def _paraphraser(runtime: Runtime) -> Paraphraser:
    config, paraphraser = runtime.config, runtime.paraphraser
    if config.pairs.types == "han":
        return paraphraser
    kinds = types.TYPES if config.pairs.types == "pearl" else {types.UNTYPED.code: types.UNTYPED}
    prompt = types.editor_prompt if _is_editor(config.paraphraser) else types.chat_prompt
    return replace(paraphraser, types=kinds, prompt=prompt)


def _is_editor(role: Role) -> bool:
    if role.backend != "transformers":
        return "coedit" in role.model.lower()
    from transformers import AutoConfig

    from generation.llm.pretrained import load_pretrained

    return load_pretrained(AutoConfig, role.model).is_encoder_decoder


def _wanted(config: Config, paraphraser: Paraphraser, problem: Problem) -> list[tuple[str, int]]:
    if config.pairs.types == "none":
        return [(types.UNTYPED.code, variant) for variant in range(config.pairs.types_each or len(types.TYPES))]
    codes = random.Random(f"{config.seed} {problem.text}").sample(list(paraphraser.types), len(paraphraser.types))
    return [(code, 0) for code in codes[: config.pairs.types_each]]


def _wordings(problem: Problem, paraphrases: Sequence[Paraphrase]) -> list[Wording]:
    wordings, seen = [Wording(problem, ORIGINAL, problem.text)], {problem.text}
    for one in paraphrases:
        # A leak is always "preferred", and would teach the rewriter to guess at answers.
        fault = one.fault or ("repeated" if one.text in seen else "leak" if leaks_answer(problem, one.text) else None)
        wordings.append(Wording(problem, one.type, one.text, fault))
        if not fault:
            seen.add(one.text)
    return wordings
