"""Has the default solver attempt the sample's training problems, and writes out_dir/attempts.jsonl.

Copy that file over generation/sample/attempts.jsonl after changing a prompt or the sample.
"""

from itertools import product
from typing import Any

from configs.command import run_command
from configs.schema import Config
from generation.problems.parts import load_part
from generation.problems.problem import Problem
from generation.runtime import Runtime
from generation.sample.bundled import ATTEMPTS, bundled_replies
from generation.tasks.variants import ORIGINAL

KEYS = ["out_dir", "cache_dir"]


def main(config: Config) -> None:
    bundled_replies().clear()  # or the old attempts would answer for the solver
    with Runtime(config) as runtime:
        trials = runtime.catalogue().trials

        async def row(job: tuple[Problem, str, int]) -> dict[str, Any]:
            attempt = await trials.attempt(*job)
            key = runtime.solver.key(runtime.task.messages(job[0], text=attempt.questions[0].text), attempt.run)
            graded = {"id": job[0].id, "type": job[1], "trial": job[2], "correct": attempt.correct}
            return graded | attempt.replies[0]._asdict() | {"key": key.hex()}

        names = [ORIGINAL, *runtime.task.variants]
        jobs = list(product(load_part(config.data, "train"), names, range(config.labels.trials)))
        runtime.out.write_rows(ATTEMPTS.name, runtime.stages.map("attempt", row, jobs))


if __name__ == "__main__":
    run_command(main, "generation.sample.remake")
