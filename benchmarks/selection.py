"""Simulated: the selector's true expected accuracy against solver calls, for each labelling scheme.

    python -m benchmarks.selection [--ideas] [--plot FILE]

Texts are MATH's. The encoder is all-MiniLM-L6-v2, frozen under a trained linear head, which makes hundreds
of fits affordable. Spending, labels, loss and calibration are the product's own.
`--ideas` runs the worlds and seeds that were used for tuning, with each idea taken away in turn.
"""

import argparse
import random
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from matplotlib.figure import Figure

from benchmarks.simulated_solver import Kind, World
from generation.labelling import spending
from generation.labelling.evidence import Evidence, rank_variants
from generation.labelling.labels import make_label
from generation.llm.local.encoding import Encoder
from generation.problems.loading import load_problems
from generation.problems.problem import Problem
from selector.calibration import calibrate, prior_logits
from selector.module import weighted_loss
from tests.worlds import CODES, HAN

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
TEST_SHARE, PAPER_CALLS, HOLDOUT = 998 / 7498, 39, 0.15
SHARES = (1 / 27, 1 / 15, 1 / 9, 1 / 5, 1 / 3, 1)  # of the paper's 253,500 calls
REPORTED = {
    "preference by subject": Kind(overall=0.2, by_group=0.5),
    "one global preference": Kind(overall=0.5),
    "no preference": Kind(),
}
TUNING = {
    "by subject, weak": Kind(difficulty=2.0, overall=0.3, by_group=0.35, luck=0.5),
    "by subject, strong": Kind(difficulty=3.0, overall=0.1, by_group=0.8, luck=0.1),
    "global, weak": Kind(difficulty=2.0, overall=0.25, luck=0.5),
    "effects add up": Kind(difficulty=2.0, overall=0.1, by_group=0.25, adds_up=True),
}
Gather = Callable[[World, Sequence[Problem], int], list[Evidence]]


def embed(problems: Sequence[Problem], store: Path) -> torch.Tensor:
    if not store.exists():
        features = Encoder(ENCODER).embeddings([problem.text[:500] for problem in problems])
        store.parent.mkdir(parents=True, exist_ok=True)
        torch.save(features, store)
    features = torch.load(store)
    return (features - features.mean(0)) / features.std()


def training_size(problems: Sequence[Problem]) -> int:
    return round(len(problems) * (1 - TEST_SHARE))


def every_type(trials: int, calls_each: int) -> Gather:
    def gather(world: World, problems: Sequence[Problem], calls: int) -> list[Evidence]:
        counts = world.random.binomial(trials, world.alone()).tolist()
        return [
            Evidence(one, HAN, dict(zip(CODES, counts[int(one.id)], strict=True)), dict.fromkeys(CODES, trials))
            for one in problems[: calls // calls_each]
        ]

    return gather


def adaptive(world: World, problems: Sequence[Problem], calls: int, probe: int = spending.PROBE) -> list[Evidence]:
    chances, coin = world.alone().tolist(), random.Random(int(world.random.integers(2**31)))

    def run(jobs: list[spending.Job]) -> None:
        for one, codes, _ in jobs:
            for code in codes:
                one.add(code, coin.random() < chances[int(one.problem.id)][CODES.index(code)])

    evidence = [Evidence(problem, HAN) for problem in problems]
    with patch.object(spending, "PROBE", probe):
        spending.spend(evidence, run, calls, 3)
    return [one for one in evidence if one.trials]


def random_sets(world: World, problems: Sequence[Problem], calls: int) -> list[Evidence]:
    """Twelve augmented prompts a problem, each crediting its five types."""
    evidence = [Evidence(problem, HAN) for problem in problems[: calls // 12]]
    rows = np.array([int(one.problem.id) for one in evidence])
    for _ in range(12):
        picks = world.random.random((len(rows), len(CODES))).argsort(1)[:, :5]
        solved = world.random.random(len(rows)) < world.augmented(rows, picks)
        for one, types, correct in zip(evidence, picks.tolist(), solved.tolist(), strict=True):
            for index in types:
                one.add(CODES[index], correct)
    return evidence


def fit(evidence: list[Evidence], features: torch.Tensor, scheme: str, trust: bool) -> torch.Tensor:
    """Every scheme gets the same head, optimiser and early stopping. Gives all problems' logits."""
    ranking, ties = rank_variants(evidence), random.Random(0)
    name = scheme.split()[0]
    labels = [make_label(one, name, 5, ties.sample(CODES, 12) if "random" in scheme else ranking) for one in evidence]
    targets, weights = torch.tensor([one.targets for one in labels]), torch.tensor([one.weights for one in labels])
    inputs, held = features[[int(one.problem.id) for one in evidence]], max(1, round(HOLDOUT * len(evidence)))
    prior = prior_logits(evidence) if name == "advantage" else targets.mean(0).logit(eps=0.01)
    head = torch.zeros(features.shape[1], len(CODES), requires_grad=True)
    # Plain gradient steps take the main directions of the features first, which suits noisy labels.
    optimiser = torch.optim.SGD([head], lr=0.2 / float(weights.mean()))
    best, best_loss, waited = head.detach().clone(), float("inf"), 0
    for _ in range(300):
        optimiser.zero_grad()
        weighted_loss(prior + inputs[held:] @ head, targets[held:], weights[held:]).backward()
        optimiser.step()
        loss, waited = (
            float(weighted_loss(prior + inputs[:held] @ head.detach(), targets[:held], weights[:held])),
            waited + 1,
        )
        if loss < best_loss:
            best, best_loss, waited = head.detach().clone(), loss, 0
        if waited == 10:
            break
    calibration = calibrate(prior + inputs[:held] @ best, targets[:held], weights[:held])
    logits = prior + features @ best
    return calibration.apply(logits, prior) if trust else logits


def measure(
    problems: Sequence[Problem],
    features: torch.Tensor,
    kind: Kind,
    seed: int,
    calls: int,
    method: tuple[Gather, str, bool],
) -> dict[str, Any]:
    gather, scheme, trust = method
    world, order = World(kind, problems, seed), np.random.default_rng(seed).permutation(len(problems))
    train, test = np.split(order, [training_size(problems)])
    evidence = gather(world, [problems[row] for row in train], calls)
    logits = fit(evidence, features, scheme, trust)
    fixed = [CODES.index(code) for code in rank_variants(evidence)[:5]]
    picks = {
        "selector": logits[test].argsort(dim=1, descending=True)[:, :5].numpy(),
        "top_n": np.tile(fixed, (len(test), 1)),
        "random_n": world.random.random((len(test), len(CODES))).argsort(1)[:, :5],
        "attainable": (-world.learnable[test]).argsort(1)[:, :5],
    }
    chances = {name: world.augmented(test, chosen) for name, chosen in picks.items()} | {
        "original": world.original(test)
    }
    return {name: 100 * float(chance.mean()) for name, chance in chances.items()}


def plot(results: dict[tuple[str, str, float], list[dict[str, Any]]], full: int, path: Path) -> None:
    figure = Figure(figsize=(12, 3.8), layout="constrained")
    calls = [share * full for share in SHARES]
    for axes, world in zip(figure.subplots(1, len(REPORTED)), REPORTED, strict=True):
        lines = [(method, method, "selector", "o-") for method in dict.fromkeys(key[1] for key in results)]
        lines += [("fixed list", "advantage", "top_n", "k:"), ("attainable", "advantage", "attainable", "k--")]
        for label, method, key, style in lines:
            means = [np.mean([run[key] for run in results[world, method, share]]) for share in SHARES]
            axes.semilogx(calls, means, style, label=label)
        middle = np.mean(axes.get_ylim())
        axes.set(title=f"{world} (simulated)", xlabel="budget of solver calls", ylim=(middle - 2.6, middle + 2.6))
    figure.axes[0].set_ylabel("true expected accuracy, %")
    figure.axes[-1].legend(frameon=False)
    figure.savefig(path, dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--math", default="../shared/data/math/train.jsonl", help="a file, or `math` for the Hub")
    parser.add_argument("--ideas", action="store_true")
    parser.add_argument("--problems", type=int, default=7500)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    problems = [
        replace(one, id=str(row))
        for row, one in enumerate(load_problems(f"{options.math}[:{options.problems}]", "train"))
    ]
    features = embed(problems, Path.home() / ".cache" / "parasolve" / f"math-embeddings-{len(problems)}.pt")
    methods: dict[str, tuple[Gather, str, bool]] = {
        "top 5, ties by rank": (every_type(3, PAPER_CALLS), "top_n", False),
        "top 5, random ties": (every_type(3, PAPER_CALLS), "top_n random", False),
        "advantage": (adaptive, "advantage", True),
    }
    worlds, seeds, shares = REPORTED, range(options.seeds), SHARES
    full = training_size(problems) * PAPER_CALLS
    if options.ideas:
        worlds, seeds, shares = TUNING, range(100, 100 + options.seeds), (1 / 15, 1 / 5)  # type: ignore[assignment]
        methods |= {
            "three trials, no leaving": (every_type(3, 36), "advantage", True),
            "one trial, no leaving": (every_type(1, 12), "advantage", True),
            "leave after 3": (lambda *given: adaptive(*given, probe=3), "advantage", True),
            "leave after 6": (lambda *given: adaptive(*given, probe=6), "advantage", True),
            "no calibration": (adaptive, "advantage", False),
            "random sets of five": (random_sets, "advantage", True),
        }
    results = defaultdict(list)
    for world, kind in worlds.items():
        print(f"\n{world} (simulated): accuracy %, and that less the fixed list's")
        print(" " * 26 + "".join(f"{round(share * full):>15,}" for share in shares))
        for name, method in methods.items():
            print(f"{name:<26}", end="")
            for share in shares:
                runs = results[world, name, share]
                runs += [measure(problems, features, kind, seed, round(share * full), method) for seed in seeds]
                mean = {key: np.mean([run[key] for run in runs]) for key in runs[0]}
                print(f"{mean['selector']:>9.2f} {mean['selector'] - mean['top_n']:+.2f}", end="")
            print(flush=True)
        print(", ".join(f"{key} {mean[key]:.2f}" for key in ("original", "random_n", "top_n", "attainable")))
    if options.plot:
        plot(results, full, options.plot)


if __name__ == "__main__":
    main()
