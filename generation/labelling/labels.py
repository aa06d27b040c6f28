"""Turns evidence into the selector's targets."""

from collections.abc import Sequence
from typing import NamedTuple

from generation.labelling.evidence import Evidence
from generation.paraphrasing.types import CODES, ORIGINAL


class Label(NamedTuple):
    types: list[str]  # the helpful ones
    targets: list[float]  # for BCE, in taxonomy order
    weights: list[float]  # 0 where nothing is known


def make_label(evidence: Evidence, scheme: str, n: int, ranking: Sequence[str]) -> Label:
    if evidence.given is not None:
        types, known = evidence.given, list(CODES)
    elif scheme == "improved":
        types, known = evidence.improved(), evidence.tried if evidence.trials.get(ORIGINAL) else []
    else:
        types, known = evidence.best(n, ranking), evidence.tried
    return Label(types, [float(code in types) for code in CODES], [float(code in known) for code in CODES])
