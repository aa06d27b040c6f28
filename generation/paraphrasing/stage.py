"""Paraphrases a set of problems, and writes `paraphrases.jsonl`."""

import asyncio
import logging
from collections import Counter
from collections.abc import Sequence

from configs.errors import UserError
from generation.outputs import write_rows
from generation.paraphrasing.paraphrase import Paraphrase
from generation.paraphrasing.types import CODES
from generation.problems.problem import Problem
from generation.runtime import Runtime

log = logging.getLogger("parasolve")

Entry = tuple[Problem, Paraphrase]


def paraphrase_all(runtime: Runtime, problems: Sequence[Problem]) -> list[Entry]:
    paraphraser = runtime.paraphraser

    async def every_type(problem: Problem) -> list[Paraphrase]:
        return await asyncio.gather(*(paraphraser.paraphrase(problem, code) for code in CODES))

    found = runtime.stages.map("paraphrase", every_type, problems, calls_each=len(CODES))
    return [(problem, one) for problem, twelve in zip(problems, found, strict=True) for one in twelve]


def save_paraphrases(runtime: Runtime, entries: Sequence[Entry]) -> None:
    if runtime.config.dry_run:
        return
    path = runtime.out_dir / "paraphrases.jsonl"
    write_rows(path, (paraphrase.row(problem) for problem, paraphrase in entries))
    faults = Counter(paraphrase.fault for _, paraphrase in entries if paraphrase.fault)
    log.info("Wrote %d paraphrases to %s.", len(entries), path)
    if faults:
        counts = ", ".join(f"{count} {fault}" for fault, count in faults.most_common())
        log.warning("%d paraphrases failed their checks and are left out: %s.", faults.total(), counts)


def require_usable(entries: Sequence[Entry]) -> None:
    if all(paraphrase.fault for _, paraphrase in entries):
        raise UserError("No paraphrase passed its checks; see paraphrases.jsonl. Try a stronger paraphraser.model.")
