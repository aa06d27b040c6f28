"""PEARL's rewriter on the 600 SVAMP problems that are not in svamp-typed, with granite-4.0-350m as the solver.

    python -m benchmarks.svamp_rewriter --make   trains the rewriters, tests them, and writes svamp_rewriter.csv
    python -m benchmarks.svamp_rewriter          replays that log, which needs no model and no other file

--make takes hours on a CPU, and goes on where it stopped if it is run again. `--rows` makes only some of its rows.
"""

import argparse
import csv
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.svamp_typed import write_log
from configs.loading import load_config
from evaluation.formatting import interval, points
from evaluation.statistics import cluster_ids, paired_difference
from generation.context import RunContext
from parasolve_core.problems import Problem
from parasolve_core.strategies import Attempt, attempt_all
from tests.support.worlds import load_problems

LOG = Path(__file__).with_suffix(".csv")
SETTINGS = Path(__file__).with_suffix(".yaml")
SVAMP = "../shared/data/svamp/SVAMP.json"
SEEN = "../shared/data/svamp-typed/problems.jsonl"  # these 400 suggested the experiment, so they are no test of it
STRATEGIES = ("original", "rewriter")
TRAININGS = {
    "advantage": [],
    # With no margin to choose, the solver need not validate. `make` tests it, so its own test can be short.
    "paper": ["pairs.scheme=paper", "model.use_margin=false", "validation.monitor=loss", f"data.test={SEEN}[:8]"],
}


class Row(NamedTuple):
    """One row of the table.

    Attributes:
        training: Which of `TRAININGS` makes its rewriter.
        uses_margin: Whether the rewriter's margin applies, if it has one.
        solver: Another solver than the one that it was trained for. It is asked only the problems that are rewritten.
    """

    training: str = "advantage"
    uses_margin: bool = True
    solver: str | None = None


ROWS = {
    "default": Row(),
    "no-margin": Row(uses_margin=False),
    "papers-pairs": Row(training="paper"),
    "second-solver": Row(solver="HuggingFaceTB/SmolLM2-360M-Instruct"),
}


def unseen_problems() -> list[Problem]:
    """The SVAMP problems that played no part in any choice."""
    seen_ids = {problem.id for problem in load_problems(SEEN, "test")}
    return [problem for problem in load_problems(SVAMP, "test") if problem.id not in seen_ids]


def trained_export(training: str, out: Path) -> Path:
    """The export of one of `TRAININGS`, which is trained unless it is there."""
    export = out / training / "export"
    if not export.exists():
        settings = [f"config={SETTINGS}", f"out_dir={export.parent}", *TRAININGS[training]]
        subprocess.run([sys.executable, "-m", "rewriter.train", *settings], check=True)
    return export


def attempts_of(row: Row, problems: Sequence[Problem], out: Path) -> dict[str, list[Attempt]]:
    """Has the solver answer each problem as it is, and as the row's rewriter words it."""
    settings = [f"config={SETTINGS}", f"out_dir={out}", f"rewriter={trained_export(row.training, out)}"]
    if row.solver:
        settings.append(f"solver.model={row.solver}")
    with RunContext(load_config(*settings)) as context:
        factory = context.factory
        strategies = [factory.strategy(spec) for spec in factory.parse(STRATEGIES)]
        if not row.uses_margin:
            rewriter = factory.trained.rewriter
            rewriter.record = rewriter.record.with_parts(margin=None)
        by_strategy = attempt_all(context.runner, "test", strategies, problems, runs=1)
    return {name: [runs[0] for runs in attempts] for name, attempts in zip(STRATEGIES, by_strategy, strict=True)}


def was_rewritten(attempt: Attempt) -> bool:
    return attempt.questions[0].text not in (None, attempt.problem.text)


def describe(original: Sequence[int], rewritten: Sequence[int], clusters: np.ndarray) -> str:
    """The two accuracies and their difference, from each problem's verdicts."""
    changes = np.subtract(rewritten, original, dtype=float)
    gain = paired_difference(changes, groups=clusters)
    return (
        f"{len(changes)} problems, from {np.mean(original):.1%} to {np.mean(rewritten):.1%}: {points(gain.delta)} "
        f"({interval(gain.ci95)}); {(changes > 0).sum()} mended and {(changes < 0).sum()} broken"
    )


def make(names: Sequence[str], out: Path) -> None:
    """Prints the named rows, and keeps the outcomes of the default one."""
    unseen = sorted(unseen_problems(), key=lambda problem: problem.id)
    for name in names:
        problems = unseen
        if ROWS[name].solver:
            by_default = attempts_of(ROWS["default"], unseen, out)["rewriter"]
            problems = [attempt.problem for attempt in by_default if was_rewritten(attempt)]
        attempts = attempts_of(ROWS[name], problems, out)
        original, rewritten = ([int(attempt.correct) for attempt in attempts[strategy]] for strategy in STRATEGIES)
        changed = sum(map(was_rewritten, attempts["rewriter"]))
        print(f"{name}: {describe(original, rewritten, cluster_ids(problems))}; {changed} were rewritten", flush=True)
        if name == "default":
            write_log(LOG, [(strategy, attempt) for strategy in STRATEGIES for attempt in attempts[strategy]])


def replay() -> None:
    """Prints the default row from the kept log."""
    with LOG.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    original, rewritten = ([row for row in rows if row["variant"] == strategy] for strategy in STRATEGIES)
    problems = [Problem(row["id"], row["id"], (), group=row["group"]) for row in original]
    original_verdicts = [int(row["correct"]) for row in original]
    rewritten_verdicts = [int(row["correct"]) for row in rewritten]
    print(f"default: {describe(original_verdicts, rewritten_verdicts, cluster_ids(problems))}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--make", action="store_true")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--out", type=Path, default=Path("checkpoints/svamp-rewriter"))
    arguments = parser.parse_args()
    if arguments.make:
        make(arguments.rows, arguments.out)
    else:
        replay()


if __name__ == "__main__":
    main()
