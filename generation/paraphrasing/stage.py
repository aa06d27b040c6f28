"""Paraphrases a set of problems, and writes `paraphrases.jsonl`."""

import asyncio
from collections.abc import Sequence

from configs.errors import UserError
from generation.llm.stages import Stages
from generation.outputs import OutputFolder
from generation.paraphrasing.paraphrase import Paraphrase
from generation.paraphrasing.paraphraser import Paraphraser
from generation.problems.problem import Problem

Entry = tuple[Problem, Paraphrase]


def paraphrase_all(stages: Stages, paraphraser: Paraphraser, problems: Sequence[Problem]) -> list[Entry]:
    """Each problem's paraphrase for every variant that rewords."""
    names = [name for name, variant in paraphraser.variants.items() if variant.rewrite]
    if not names:
        raise UserError("No variant has a `rewrite` instruction, so there is nothing to paraphrase.")

    async def every_variant(problem: Problem) -> list[Paraphrase]:
        return await asyncio.gather(*(paraphraser.paraphrase(problem.without_gold(), name) for name in names))

    found = stages.map("paraphrase", every_variant, problems, calls_each=len(names))
    return [(problem, one) for problem, paraphrases in zip(problems, found, strict=True) for one in paraphrases]


def save_paraphrases(out: OutputFolder, entries: Sequence[Entry]) -> None:
    rows = (paraphrase.row(problem) for problem, paraphrase in entries)
    out.write_rows("paraphrases.jsonl", rows, f"{len(entries)} paraphrases")
