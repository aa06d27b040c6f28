"""The one splitter: finds a run's training, validation and test problems, and warns where they overlap."""

import logging
import random
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from configs.data import Data
from configs.errors import UserError
from generation.problems.duplicates import near_duplicates
from generation.problems.loading import load_part, reading_once, source_of
from generation.problems.problem import Problem
from generation.problems.sources import Part

log = logging.getLogger("parasolve")

HELD_OUT_SHARE = 0.1
Item = TypeVar("Item")


class Splits(NamedTuple):
    """The three parts of a run's problems. One that the run does not need is empty."""

    train: list[Problem]
    val: list[Problem]
    test: list[Problem]

    def without_overlap(self) -> "Splits":
        """For methods that would repeat a training problem's answer: no held-out problem stays in `train`."""
        barred = {problem.fingerprint for problem in (*self.val, *self.test)}
        if not (train := [problem for problem in self.train if problem.fingerprint not in barred]):
            raise UserError("Every problem of data.train is also a validation or test problem.")
        return self._replace(train=train)


@reading_once()
def load_parts(data: Data, needed: Sequence[Part] = ("val", "test")) -> Splits:
    """A part that is needed and not named is held out of data.train, the same way for every command and seed."""
    need_gold = data.needs_gold
    train = load_part(data, "train", need_gold=need_gold)
    held_out = hold_out(train) if any(not source_of(data, part) for part in needed) else {}
    found: dict[str, list[Problem]] = {"val": [], "test": []}
    for part in needed:
        if source_of(data, part):
            found[part] = load_part(data, part, need_gold=need_gold)
            continue
        if data.train == "sample":
            raise UserError(f"With data.labels or data.pairs, set data.{part} too, or validation.monitor=loss.")
        found[part], train = held_out[part], unrelated(train, held_out[part])
        log.info("data.%s is not set, so %d problems of data.train are held out for it.", part, len(found[part]))
    if not train or not all(found[part] for part in needed):
        raise UserError(
            "data.train is too small to hold problems out, or has too few groups. Add problems, or set data.val and "
            "data.test."
        )
    report_overlap("data.train", train, "data.val", found["val"])
    report_overlap("data.train", train, "data.test", found["test"])
    report_overlap("data.val", found["val"], "data.test", found["test"])
    return Splits(train, found["val"], found["test"])


def units_of(problems: Sequence[Problem]) -> list[str]:
    """Each problem's independent unit, for splits and intervals: its group, a copy's group, or else its fingerprint."""
    marks = [problem.fingerprint for problem in problems]
    groups = {mark: f"group {one.group}" for mark, one in zip(marks, problems, strict=True) if one.group}
    return [
        f"group {one.group}" if one.group else groups.get(mark, mark) for mark, one in zip(marks, problems, strict=True)
    ]


def hold_out(problems: Sequence[Problem]) -> dict[str, list[Problem]]:
    """The tenth that is the validation set and the tenth that is the test set, wherever either is not named."""
    size = max(1, round(HELD_OUT_SHARE * len(problems)))
    ordered = sorted(problems, key=lambda problem: random.Random(problem.group or problem.text).random())
    val, rest = split_off(ordered, size, lambda problem: problem)
    return {"val": val, "test": split_off(unrelated(rest, val), size, lambda problem: problem)[0]}


def never_held_out(problems: Sequence[Problem], data: Data) -> list[Problem]:
    """The problems of data.train that stay in the training part when both other parts are needed."""
    held_out = hold_out(problems)
    return unrelated(problems, [one for part in ("val", "test") if not source_of(data, part) for one in held_out[part]])


def split_off(
    items: Sequence[Item], count: int, problem_of: Callable[[Item], Problem]
) -> tuple[list[Item], list[Item]]:
    """About the first `count` items, and the rest. A group is never cut, so the first part may be a little larger."""
    members: dict[object, list[int]] = {}
    for index, unit in enumerate(units_of([problem_of(item) for item in items])):
        members.setdefault(unit, []).append(index)
    taken: set[int] = set()
    for indices in members.values():
        if len(taken) >= count:
            break
        taken.update(indices)
    return [items[index] for index in sorted(taken)], [item for index, item in enumerate(items) if index not in taken]


def share_of(problems: Sequence[Problem], share: float, purpose: str) -> tuple[list[Problem], list[Problem]]:
    """About that share of the problems, drawn the same way in every run, and the rest."""
    ordered = sorted(problems, key=lambda one: random.Random(f"{purpose} {one.group or one.text}").random())
    first = set(split_off(ordered, int(share * len(ordered)), lambda problem: problem)[0]) if share else set()
    return [one for one in problems if one in first], [one for one in problems if one not in first]


def unrelated(problems: Sequence[Problem], others: Sequence[Problem]) -> list[Problem]:
    """The problems that are neither among the others nor in a group with one."""
    fingerprints, groups = {one.fingerprint for one in others}, {one.group for one in others if one.group}
    return [one for one in problems if one.group not in groups and one.fingerprint not in fingerprints]


def overlap(first: Sequence[Problem], second: Sequence[Problem]) -> list[Problem]:
    """The problems of `second` that are also in `first`."""
    seen = {problem.fingerprint for problem in first} if second else set()
    return [problem for problem in second if problem.fingerprint in seen]


def _relatives(
    first: Sequence[Problem], second: Sequence[Problem]
) -> tuple[list[Problem], list[Problem], list[tuple[Problem, Problem]]]:
    """The problems of `second` that are in `first`, those in one of its groups, and the pairs that are nearly alike."""
    if not first or not second:
        return [], [], []
    groups = {problem.group for problem in first if problem.group}
    shared, related = overlap(first, second), [problem for problem in second if problem.group in groups]
    known = {*shared, *related}
    return shared, related, near_duplicates(first, [problem for problem in second if problem not in known])


def overlapping(first: Sequence[Problem], second: Sequence[Problem]) -> set[Problem]:
    """The problems of `second` that are in `first`, in one of its groups, or nearly the same as one."""
    shared, related, alike = _relatives(first, second)
    return {*shared, *related, *(problem for _, problem in alike)}


def report_overlap(name: str, first: Sequence[Problem], other: str, second: Sequence[Problem]) -> None:
    shared, related, alike = _relatives(first, second)
    if shared:
        log.warning(
            "%s and %s overlap in %d problems, such as %s. Results on those are flattered.",
            *(name, other, len(shared), shared[0].id),
        )
    if related:
        log.warning(
            "%d problems of %s are in a group with problems of %s, such as the group %s. Results on those may be "
            "flattered. Keep each group in one file.",
            *(len(related), other, name, related[0].group),
        )
    if alike:
        log.warning(
            "%d problems of %s are nearly the same as problems of %s, such as %s and %s. Results on those may be "
            "flattered. A group column keeps related problems on one side of a split.",
            *(len(alike), other, name, alike[0][1].id, alike[0][0].id),
        )
