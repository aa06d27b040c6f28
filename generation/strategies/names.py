"""Reads strategy names such as `top_n`, `top_n:3` and `same_type:SBS:1-5`."""

import re
from itertools import product
from typing import NamedTuple

from configs.errors import UserError
from generation.paraphrasing.types import CODES, type_code

# The most that n may be, for each method.
METHODS = {
    "original": 0,
    "paraphrases_only": 12,
    "top_n": 12,
    "random_n": 12,
    "same_type": 12,
    "best_per_instance": 12,
    "selector": 12,
    "repeat": 12,
    "self_consistency": 100,
    "paraphrase_vote": 12,
}
TAKE_A_TYPE = ("paraphrases_only", "same_type")


class Name(NamedTuple):
    method: str
    type: str | None = None
    n: int | None = None

    def __str__(self) -> str:
        return ":".join(str(part) for part in self if part is not None)


def read_names(text: str) -> list[Name]:
    """`each` stands for all twelve types, and `1-5` for each n in that range."""
    method, *arguments = (part.strip() for part in text.split(":"))
    method = method.lower()
    if method not in METHODS:
        raise UserError(f"{text} is no strategy. Choose from: {', '.join(METHODS)}.")
    types: list[str | None] = [None]
    counts: list[int | None] = [None]
    for argument in arguments:
        if span := re.fullmatch(r"(\d{1,4})(?:-(\d{1,4}))?", argument):
            first, last = int(span[1]), int(span[2] or span[1])
            if not 1 <= first <= last <= METHODS[method]:
                limit = f"n from 1 to {METHODS[method]}" if METHODS[method] else "no n"
                raise UserError(f"Cannot use {text}: {method} takes {limit}.")
            counts = [*range(first, last + 1)]
        elif method in TAKE_A_TYPE:
            types = [*CODES] if argument.lower() == "each" else [type_code(argument, text)]
        else:
            raise UserError(f"Cannot use {text}: only {' and '.join(TAKE_A_TYPE)} take a type.")
    return [Name(method, code, n) for code, n in product(types, counts)]
