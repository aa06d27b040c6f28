"""Finds problems that are nearly the same, such as one story with other numbers, in time linear in their number."""

import heapq
import re
import zlib
from collections.abc import Sequence
from itertools import pairwise

from generation.problems.problem import Problem

SIMILARITY = 0.8  # the least share of their word pairs that two near-duplicates have in common
KEYS = 2  # texts are compared only if they share one of their smallest hashes, which similar texts nearly always do
MOST_COMPARED = 20  # for one key, which may be a phrase that every problem has


def near_duplicates(first: Sequence[Problem], second: Sequence[Problem]) -> list[tuple[Problem, Problem]]:
    """Each problem of `second` that has a near-duplicate in `first`, after that duplicate."""
    pairs = [_word_pairs(problem) for problem in second]
    candidates: dict[int, list[tuple[Problem, set[int]]]] = {
        key: [] for own in pairs for key in heapq.nsmallest(KEYS, own)
    }
    for problem in first if second else ():
        own = _word_pairs(problem)
        for key in heapq.nsmallest(KEYS, own):
            if key in candidates and len(candidates[key]) < MOST_COMPARED:
                candidates[key].append((problem, own))
    found = []
    for problem, own in zip(second, pairs, strict=True):
        others = (other for key in heapq.nsmallest(KEYS, own) for other in candidates[key])
        if twin := next((one for one, theirs in others if len(own & theirs) >= SIMILARITY * len(own | theirs)), None):
            found.append((twin, problem))
    return found


def _word_pairs(problem: Problem) -> set[int]:
    text = re.sub(r"\d[\d.,]*", "0", " ".join([problem.text, *problem.choices]).casefold())
    return {
        zlib.crc32(f"{one} {two}".encode(errors="replace"))
        for one, two in pairwise(re.findall(r"\w+|[-+*/^=<>]", text))
    }
