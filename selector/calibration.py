"""Calibrates a selector, so that it departs from the fixed list only as far as held-out labels bear it out.

    calibrated logits = prior + trust * (logits - centre)
    trust = slope * (1 - 1 / z**2), or 0 where z <= 1

`prior` are the logits that pick the fixed list, and `centre` the network's mean logits. `slope` is the least-squares
slope of the held-out targets on the network's scores, after each variant's mean and each problem's mean are taken
out of both. `z` is that slope over its standard error, so a slope that may be noise is shrunk (James-Stein).
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from generation.labelling.evidence import Evidence, mean_advantages, rank_variants
from generation.labelling.labels import advantage_target

FEWEST_LABELS = 10
DOUBT = 1.0  # standard errors of support below which the selector is the fixed list


class Calibration(NamedTuple):
    trust: float  # 0 is the fixed list, 1 the network as trained
    support: float  # z: how clearly its departures agree with the held-out labels
    centre: Tensor  # its mean logits, from which departures are measured

    def apply(self, logits: Tensor, prior: Tensor) -> Tensor:
        return prior + self.trust * (logits - self.centre)


def prior_logits(evidence: Sequence[Evidence]) -> Tensor:
    """The logits that pick the fixed list."""
    means, ranking = mean_advantages(evidence), rank_variants(evidence)
    names = evidence[0].variants.names
    targets = torch.tensor([advantage_target(means.get(name, -1.0)) for name in names])
    tie_break = torch.tensor([ranking.index(name) for name in names]) * 1e-4
    return targets.logit(eps=0.01) - tie_break


def calibrate(logits: Tensor, targets: Tensor, weights: Tensor) -> Calibration:
    """Regresses held-out labels on the network's departures, and shrinks the slope by its own noise."""
    centre = logits.mean(dim=0)
    departures, residuals = _contrasts(logits.sigmoid(), weights), _contrasts(targets, weights)
    agreement, size = (weights * departures * residuals).sum(dim=1), (weights * departures**2).sum()
    # Problems are the independent units, so the standard error comes from their sums.
    support = float(agreement.sum() / agreement.square().sum().sqrt().clamp(min=1e-12))
    if len(logits) < FEWEST_LABELS or support <= DOUBT or size < 1e-10:
        return Calibration(0.0, min(support, DOUBT), centre)
    slope = float(agreement.sum() / size)
    return Calibration(slope * (1 - (DOUBT / support) ** 2), support, centre)


def _contrasts(values: Tensor, weights: Tensor) -> Tensor:
    """What is left without each variant's mean, which the fixed list has, and each problem's, which picks nothing."""
    for dim in (0, 1):
        total = weights.sum(dim, keepdim=True).clamp(min=1e-9)
        values = values - (values * weights).sum(dim, keepdim=True) / total
    return values
