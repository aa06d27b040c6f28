"""Reads strategy names such as `top_n`, `top_n:3`, `same_type:SBS:1-5` and `epr+rewriter`."""

import re
from collections.abc import Collection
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
    "rewriter": 0,
    "potential": 5,
    "potential_resamples": 100,
    "lora": 0,
}
TAKE_A_TYPE = ("paraphrases_only", "same_type")


class Name(NamedTuple):
    method: str
    type: str | None = None
    n: int | None = None
    retriever: str | None = None

    def __str__(self) -> str:
        plain = ":".join(str(part) for part in self[:3] if part is not None)
        if self.retriever is None:
            return plain
        return self.retriever if plain == "original" else f"{self.retriever}+{plain}"

    @property
    def most_n(self) -> int:
        return METHODS[self.method]


def read_names(text: str, retrievers: Collection[str] = ()) -> list[Name]:
    """`each` stands for all twelve types, and `1-5` for each n in that range."""
    retriever, _, plain = (part.strip() for part in text.rpartition("+"))
    if plain in retrievers and not retriever:
        retriever, plain = plain, "original"
    method, *arguments = (part.strip() for part in plain.split(":"))
    method = method.lower()
    if method not in METHODS:
        raise UserError(f"{text} is no strategy. Choose from: {', '.join([*METHODS, *retrievers])}.")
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
    return [Name(method, code, n, retriever or None) for code, n in product(types, counts)]
