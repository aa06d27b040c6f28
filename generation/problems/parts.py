"""Finds the training, validation and test problems that a config names."""

import logging
import random
from collections.abc import Sequence
from typing import NamedTuple

from configs.data import Data
from configs.errors import UserError
from generation.problems.loading import load_part, reading_once, source_of
from generation.problems.problem import Problem
from generation.problems.sources import Part

log = logging.getLogger("parasolve")

HELD_OUT_SHARE = 0.1


class Parts(NamedTuple):
    train: list[Problem]
    val: list[Problem]
    test: list[Problem]

    def without_overlap(self) -> "Parts":
        """For methods that would repeat a training problem's answer: no held-out problem stays in `train`."""
        barred = {problem.text.casefold() for problem in overlap([*self.val, *self.test], self.train)}
        if not (train := [problem for problem in self.train if problem.text.casefold() not in barred]):
            raise UserError("Every problem of data.train is also a validation or test problem.")
        return self._replace(train=train)


@reading_once()
def load_parts(data: Data, needed: Sequence[Part] = ("val", "test")) -> Parts:
    """A part that is needed and not named is held out of data.train, the same way for every seed."""
    train = load_part(data, "train")
    size = max(1, round(HELD_OUT_SHARE * len(train)))
    found: dict[str, list[Problem]] = {"val": [], "test": []}
    for part in needed:
        if source_of(data, part):
            found[part] = load_part(data, part)
            continue
        if data.train == "sample":
            raise UserError(f"With data.labels or data.pairs, set data.{part} too, or validation.monitor=loss.")
        found[part] = sorted(train, key=lambda problem: random.Random(problem.text).random())[:size]
        held_out = set(overlap(found[part], train))
        train = [problem for problem in train if problem not in held_out]
        log.info("data.%s is not set, so %d problems of data.train are held out for it.", part, size)
    if not train:
        raise UserError("data.train is too small to hold problems out. Add problems, or set data.val and data.test.")
    report_overlap("data.train", train, "data.val", found["val"])
    report_overlap("data.train", train, "data.test", found["test"])
    report_overlap("data.val", found["val"], "data.test", found["test"])
    return Parts(train, found["val"], found["test"])


def overlap(first: Sequence[Problem], second: Sequence[Problem]) -> list[Problem]:
    """The problems of `second` that are also in `first`."""
    seen = {problem.fingerprint for problem in first}
    return [problem for problem in second if problem.fingerprint in seen]


def report_overlap(name: str, first: Sequence[Problem], other: str, second: Sequence[Problem]) -> None:
    if shared := overlap(first, second):
        log.warning(
            "%s and %s overlap in %d problems, such as %s. Results on those are flattered.",
            *(name, other, len(shared), shared[0].id),
        )
