"""Turns evidence into the selector's targets."""

from collections.abc import Sequence
from typing import NamedTuple

from generation.labelling.evidence import Evidence
from generation.paraphrasing.types import CODES, ORIGINAL


class Label(NamedTuple):
    types: list[str]  # the helpful ones
    targets: list[float]  # for BCE, in taxonomy order
    weights: list[float]  # 0 where nothing is known


def advantage_target(advantage: float) -> float:
    return 0.5 + advantage / 2


def make_label(evidence: Evidence, scheme: str, n: int, ranking: Sequence[str]) -> Label:
    if scheme == "advantage":
        advantages = evidence.advantages()
        return Label(
            [code for code, advantage in advantages.items() if advantage > 1e-9],
            [advantage_target(advantages.get(code, 0.0)) for code in CODES],
            evidence.weights(),
        )
    if evidence.given is not None:
        types, known = evidence.given, list(CODES)
    elif scheme == "improved":
        types, known = evidence.improved(), evidence.tried if evidence.trials.get(ORIGINAL) else []
    else:
        types, known = evidence.best(n, ranking), evidence.tried
    return Label(types, [float(code in types) for code in CODES], [float(code in known) for code in CODES])
