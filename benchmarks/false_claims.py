"""A part of benchmarks.recorded, simulated: how often a run claims a gain where no strategy has one.

Questions have two options, and a variant's chance on a problem is as likely to be p as 1 - p, whatever its words. So
every variant, route and vote is right half the time. Labelling, fitting, tuning, the strategies and the recommendation
are the product's own; only the encoder's embeddings are random numbers.
"""

import argparse
import logging
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from configs.loading import load_config
from evaluation.experiment import Experiment, strategies_to_test
from generation.exports.record import ExportRecord
from generation.label import label
from generation.labelling.evidence import rank_variants
from generation.problems.parts import load_parts
from generation.runtime import Runtime
from generation.strategies.linear_head import features_of
from generation.strategies.names import Name
from generation.strategies.trained import KnownScores
from selector.cross_fitting import CrossFitted, fit_folds
from selector.quick import Lessons
from selector.validation import tune_policies
from tests.worlds import write_jsonl

VARIANTS = ["a", "b", "c", "d"]


class World(NamedTuple):
    problems: int
    cross_fit: bool
    has_answers: bool = True  # without them, route is the only candidate, and so the least corrected for
    group_size: int = 1  # problems of a group share words, and their chances


WORLDS = {
    "cross-fitted, 150 problems": World(150, cross_fit=True),
    "cross-fitted, 150 problems, verdicts only": World(150, cross_fit=True, has_answers=False),
    "cross-fitted, 200 problems in groups of 5, verdicts only": World(200, True, has_answers=False, group_size=5),
    "a tenth to choose and a tenth to test, 600 problems": World(600, cross_fit=False),
}


def write_world(world: World, folder: Path, random: np.random.Generator) -> list[str]:
    groups = np.arange(world.problems) // world.group_size
    stems = random.zipf(1.3, (groups.max() + 1, 12)) % 1000
    leanings = random.normal(size=(len(stems), 1)) + 2 * random.normal(size=(len(stems), len(VARIANTS)))
    correct = leanings[groups] + random.logistic(size=(world.problems, len(VARIANTS))) > 0
    problems, attempts = [], []
    for row, group in enumerate(groups):
        text = " ".join(f"word{word}" for word in stems[group]) + f" in case {row}?"
        problems.append({"id": f"p{row}", "problem": text, "answer": "1", "group": f"g{group}"})
        for name, is_right in zip(VARIANTS, correct[row].tolist(), strict=True):
            prediction = {"prediction": "1" if is_right else "2"} if world.has_answers else {}
            attempts.append({"id": f"p{row}", "variant": name, "correct": is_right, **prediction})
    train, log = write_jsonl(folder / "problems.jsonl", problems), write_jsonl(folder / "log.jsonl", attempts)
    return [f"data.train={train}", f"data.attempts={log}", f"out_dir={folder}", f"cache_dir={folder / 'cache'}"]


def claims(world: World, folder: Path, seed: int) -> tuple[bool, bool]:
    """Whether any row is called better, and whether anything but the baseline is recommended."""
    random = np.random.default_rng(seed)
    config = load_config(*write_world(world, folder, random), "labels.scheme=advantage")
    parts = load_parts(config.data, [] if world.cross_fit else ["val", "test"])
    with Runtime(config) as runtime:

        def features(texts: list[str]):
            return features_of(texts, random.normal(size=(len(texts), 16)))

        evidence = label(runtime, parts.train)
        lessons = Lessons(evidence, features([one.problem.text for one in evidence]), seed=seed)
        record = ExportRecord(counts=dict(runtime.catalogue().all_counts()), ranking=rank_variants(evidence))
        scores = {}
        if world.cross_fit:
            experiment = CrossFitted(runtime, fit_folds(lessons, record))
        else:
            head, held_out = lessons.fit()
            record = replace(record, policies=tune_policies(evidence, held_out, record.counts))
            others = [*parts.val, *parts.test]
            rows = head.scores(features([problem.text for problem in others]))
            scores = {one.id: dict(zip(VARIANTS, row, strict=True)) for one, row in zip(others, rows, strict=True)}
            experiment = Experiment(config, runtime.stages)
        catalogue = runtime.catalogue(selector=KnownScores(lambda problem: scores[problem.id], record))
        with experiment:
            experiment.run_on_parts(catalogue, strategies_to_test(config, catalogue, [Name("route")], "math"), parts)
            results = experiment.results()
    [chosen] = results.recommendations
    return any(row.verdict == "better" for row in results.rows), chosen.strategy != chosen.baseline


def simulate(options: argparse.Namespace) -> None:
    logging.getLogger("parasolve").setLevel(logging.ERROR)
    folder, runs = options.out / "false-claims", options.simulations
    folder.mkdir(exist_ok=True)
    print(f"\nSimulated, with no true effect: runs out of {runs}\n")
    print("| World | A row is called better | Anything but the baseline is recommended |\n|---|---|---|")
    for name, world in WORLDS.items():
        better, recommended = np.sum([claims(world, folder, seed) for seed in range(runs)], axis=0)
        print(f"| {name} | {better} | {recommended} |", flush=True)
