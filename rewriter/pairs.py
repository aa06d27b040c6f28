"""Builds PEARL's training set from data.train, and writes out_dir/pairs.jsonl and wordings.jsonl."""

import logging
import random
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import cycle, islice, product
from pathlib import Path
from typing import NamedTuple

from configs.command import run_command
from configs.errors import UserError
from configs.schema import Config
from generation.outputs import check_format, write_rows
from generation.problems.parts import load_parts
from generation.problems.problem import Problem
from generation.problems.tables import read_rows
from generation.runtime import Runtime
from rewriter.wordings import Wording, try_wordings

log = logging.getLogger("parasolve")

FORMAT = 1
GREEDY_TARGET = ["solver.temperature=0", "solver.max_tokens=256", "runs=1"]
DEFAULTS = GREEDY_TARGET


class Pair(NamedTuple):
    id: str  # the question's
    source: str
    target: str


def make_pairs(found: Sequence[Sequence[Wording]], config: Config) -> list[Pair]:
    """Every wording that the target got wrong to every one that it got right, and then the identity pairs."""
    chooser, pairs, identities = random.Random(config.seed), [], []
    for wordings in found:
        right, wrong = ([one.text for one in wordings if one.preferred is side] for side in (True, False))
        id = wordings[0].problem.id
        own = [Pair(id, *texts) for texts in product(wrong, right)]
        pairs += chooser.sample(own, min(len(own), config.pairs.most_each or len(own)))
        identities += [Pair(id, text, text) for text in right]
    chooser.shuffle(identities)
    return [*pairs, *islice(cycle(identities), round(config.pairs.identity_ratio * len(pairs)))]


def build_pairs(runtime: Runtime, problems: Sequence[Problem]) -> list[Pair]:
    """Takes the pairs from data.pairs if that is set, and from the models if not."""
    config = runtime.config
    if config.data.pairs:
        return _read_pairs(Path(config.data.pairs).expanduser())
    found = try_wordings(runtime, problems)
    pairs = make_pairs(found, config)
    if config.dry_run:
        return pairs
    wordings = [one for own in found for one in own]
    rows = ({"format": FORMAT, "id": one.problem.id, **vars(one), "problem": one.problem.text} for one in wordings)
    write_rows(config.out_path / "wordings.jsonl", rows)
    write_rows(config.out_path / "pairs.jsonl", ({"format": FORMAT, **pair._asdict()} for pair in pairs))
    faults = Counter(one.fault for one in wordings if one.fault)
    dropped = ", ".join(f"{count} {fault}" for fault, count in faults.most_common()) or "none"
    log.info("Wrote %d pairs to %s. Paraphrases dropped: %s.", len(pairs), config.out_path / "pairs.jsonl", dropped)
    if not pairs:
        log.warning("There are no pairs: on each question the target got every wording right, or every one wrong.")
    return pairs


def _read_pairs(path: Path) -> list[Pair]:
    pairs = []
    for row in read_rows(path, ("source", "target")):
        check_format(row.where, row.get("format"), FORMAT)
        if row.get("source") is None or row.get("target") is None:
            raise UserError(f"{row.where}: a pair needs a source and a target.")
        # In the form that problems are read in, or a held-out question would not be recognised.
        source, target = (unicodedata.normalize("NFC", str(row.get(side))) for side in ("source", "target"))
        pairs.append(Pair(row.text("id") or target, source, target))
    return pairs


def main(config: Config) -> None:
    problems = load_parts(config.data, ["test"] if config.data.test else []).train
    with Runtime(config) as runtime:
        build_pairs(runtime, problems)


if __name__ == "__main__":
    run_command(main, "rewriter.pairs")
