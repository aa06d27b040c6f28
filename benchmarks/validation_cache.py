"""Simulated: the share of validation calls that the cache saves over a whole run of selector.train.

    python -m benchmarks.validation_cache [key=value ...]

MATH texts, all-MiniLM-L6-v2 trained in full, and a loopback solver whose taste depends on the subject.
"""

import sys
import tempfile
from unittest.mock import patch

import numpy as np

from benchmarks.measuring import MATH
from benchmarks.simulated_solver import Kind, World
from configs.loading import load_config
from generation.llm.costs.meter import Meter
from generation.problems.loading import load_problems
from generation.problems.problem import Problem
from selector import train
from tests.simulated import Simulator
from tests.worlds import CODES

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def main() -> None:
    problems = load_problems(MATH, "train")
    world, rows = (
        World(Kind(overall=0.2, by_group=0.5), problems, 0),
        {one.text: row for row, one in enumerate(problems)},
    )
    alone = world.alone()

    def chance(problem: Problem, codes: list[str]) -> float:
        row, picks = np.array([rows[problem.text]]), [CODES.index(code) for code in codes]
        if len(picks) == 1:
            return alone[row[0], picks[0]]
        return (world.augmented(row, np.array([picks])) if picks else world.original(row))[0]

    meter = Meter(load_config().budget)
    with Simulator(problems, chance, record=False) as server, tempfile.TemporaryDirectory() as folder:
        data = [f"data.train={MATH}[:600]", f"data.val={MATH}[6500:6700]", f"data.test={MATH}[7000:7100]"]
        model = [f"model.name={ENCODER}", "model.max_length=64", "optim.lr=1e-4", "wandb.mode=disabled"]
        settings = [*server.settings(), *data, *model, f"out_dir={folder}", f"cache_dir={folder}", *sys.argv[1:]]
        with patch("generation.llm.models.Meter", return_value=meter):
            train.main(load_config(*settings, defaults=train.DEFAULTS))
    epochs = meter.by_stage().get(("validation", "solver"), [])
    hits, asked = sum(one.hits for one in epochs), sum(one.hits + one.calls for one in epochs)
    if asked:
        print(
            f"Simulated, {len(epochs)} validations: the cache saved {hits:,} of {asked:,} calls ({hits / asked:.0%})."
        )


if __name__ == "__main__":
    main()
