"""Paraphrases questions, drops what has drifted, and asks the target model which wordings it can answer."""

import asyncio
import random
from collections.abc import Sequence
from dataclasses import dataclass

from configs.errors import UserError
from configs.schema import Pairs
from generation.paraphrasing.leaks import leaks_answer
from generation.paraphrasing.paraphrase import Paraphrase
from generation.planning import to_find_wordings
from generation.problems.problem import Problem
from generation.runtime import Runtime
from generation.strategies.attempt import Plan, Question
from generation.tasks.variants import ORIGINAL, Variants
from rewriter.filters import MeaningFilter
from rewriter.paraphrasing import UNTYPED, pearl_paraphraser

UNTYPED_PARAPHRASES = 20  # as many as PEARL has types


@dataclass
class Wording:
    """One wording of a question, and whether the target model answered it."""

    problem: Problem
    type: str
    text: str
    fault: str | None = None
    score: float | None = None  # the filter's
    preferred: bool | None = None  # None where the target was not asked, or its call failed


def meaning_filter(runtime: Runtime) -> MeaningFilter | None:
    if runtime.config.pairs.filter == "none" or runtime.config.dry_run:
        return None
    return MeaningFilter(runtime.config.pairs, runtime.models.encoder_device)


def try_wordings(runtime: Runtime, problems: Sequence[Problem]) -> list[list[Wording]]:
    """For each problem, the original and then its paraphrases."""
    config = runtime.config
    if config.data.attempts:
        raise UserError("A rewriter's pairs need new wordings to be asked, which data.attempts cannot answer.")
    runtime.models.expect(*to_find_wordings(runtime))
    meaning = meaning_filter(runtime)
    paraphraser = pearl_paraphraser(runtime)

    async def reword(problem: Problem) -> list[Wording]:
        wanted = _wanted(config.pairs, paraphraser.variants, problem, config.seed)
        made = await asyncio.gather(*(paraphraser.several(problem, *one) for one in wanted.items()))
        return _wordings(problem, [paraphrase for own in made for paraphrase in own])

    found = runtime.stages.map("paraphrase", reword, problems)
    if meaning is not None:
        sound = [one for wordings in found for one in wordings[1:] if not one.fault]
        scores = meaning.scores([one.problem.text for one in sound], [one.text for one in sound])
        for one, score in zip(sound, scores, strict=True):
            one.score, one.fault = score, "drifted" if score < meaning.threshold else None
    runtime.stages.run(runtime.models.free_all_but(runtime.solver))
    trials = runtime.catalogue().trials

    async def ask(wording: Wording) -> None:
        wording.preferred = (await trials.carry_out(wording.problem, Plan([Question(text=wording.text)]))).correct

    runtime.stages.map("ask the target", ask, [one for wordings in found for one in wordings if not one.fault])
    return found


def _wanted(settings: Pairs, variants: Variants, problem: Problem, seed: int) -> dict[str, int]:
    """How many paraphrases the problem gets of each variant."""
    if variants.names == (UNTYPED,):
        return {UNTYPED: settings.types_each or UNTYPED_PARAPHRASES}
    names = random.Random(f"{seed} {problem.text}").sample(variants.names, len(variants))
    return dict.fromkeys(names[: settings.types_each], 1)


def _wordings(problem: Problem, paraphrases: Sequence[Paraphrase]) -> list[Wording]:
    wordings, seen = [Wording(problem, ORIGINAL, problem.text)], {problem.text}
    for one in paraphrases:
        # A leak is always "preferred", and would teach the rewriter to guess at answers.
        fault = one.fault or ("repeated" if one.text in seen else "leak" if leaks_answer(problem, one.text) else None)
        wordings.append(Wording(problem, one.type, one.text, fault))
        if not fault:
            seen.add(one.text)
    return wordings
