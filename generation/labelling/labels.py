"""Turns evidence into the selector's targets."""

from collections.abc import Sequence
from typing import NamedTuple

from generation.labelling.evidence import Evidence
from generation.tasks.variants import ORIGINAL


class Label(NamedTuple):
    """What the selector is taught about one problem."""

    types: list[str]  # the helpful variants
    targets: list[float]  # for BCE, in the variants' own order
    weights: list[float]  # 0 where nothing is known


def advantage_target(advantage: float) -> float:
    """Maps an advantage, from -1 to 1, to a target from 0 to 1."""
    return 0.5 + advantage / 2


def make_label(evidence: Evidence, scheme: str, n: int, ranking: Sequence[str]) -> Label:
    names = evidence.variants.names
    if scheme == "advantage":
        advantages = evidence.advantages()
        return Label(
            [name for name, advantage in advantages.items() if advantage > 1e-9],
            [advantage_target(advantages.get(name, 0.0)) for name in names],
            evidence.weights(),
        )
    if evidence.given is not None:
        types, known = evidence.given, list(names)
    elif scheme == "improved":
        types, known = evidence.improved(), evidence.tried if evidence.trials.get(ORIGINAL) else []
    else:
        types, known = evidence.best(n, ranking), evidence.tried
    return Label(types, [float(name in types) for name in names], [float(name in known) for name in names])
