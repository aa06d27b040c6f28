"""Flags a rewording that gives the answer away. The flag is reported; it never changes a prompt."""

import re

from generation.grading.short_answers import normalise_words
from generation.paraphrasing.checks import numbers, prose, spelled_numbers
from generation.problems.problem import Problem

_PLAIN_NUMBER = re.compile(r"(?:\\?\$)?-?[\d.][\d,.]*+(?:\\?%|\^\{?\\circ\}?|\\text\{[^{}]*\}(?:\^\d)?)?")


def leaks_answer(problem: Problem, text: str) -> bool:
    """Whether `text` states a gold answer that the problem itself does not."""
    golds = (problem.gold_text,) if problem.answers and problem.kind == "choice" else problem.answers
    states = _states_mathematics if problem.kind == "math" else _states_words
    return any(states(text, gold) and not states(problem.text, gold) for gold in golds)


def _states_words(text: str, gold: str) -> bool:
    return f" {normalise_words(gold)} " in f" {normalise_words(text)} "


def _states_mathematics(text: str, gold: str) -> bool:
    if _PLAIN_NUMBER.fullmatch(prose(gold)) and (value := numbers(gold.partition("\\text")[0])):
        # "One" is too common a word to count as the number.
        return value <= numbers(text) or (value != {"1"} and value <= spelled_numbers(text))
    wanted = _compact(gold)
    if wanted.isalpha():
        return _states_words(text, wanted)
    return bool(wanted) and bool(re.search(rf"(?<![\d.]){re.escape(wanted)}(?!\.?\d)", _compact(text)))


def _compact(text: str) -> str:
    text = re.sub(r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}", r"\1/\2", prose(text))
    return re.sub(r"\\left|\\right|\\text|\\[!,]|[\s${}]", "", text)
