"""Has the default solver attempt the sample's training problems, and writes out_dir/attempts.jsonl.

Copy that file over generation/sample/attempts.jsonl after changing a prompt or the sample.
"""

from itertools import product
from typing import Any

from configs.command import run_command
from configs.schema import Config
from generation.labelling.labeller import WORDINGS, Labeller
from generation.llm.chat import user_turn
from generation.outputs import write_rows
from generation.problems.parts import load_part
from generation.problems.problem import Problem
from generation.runtime import Runtime
from generation.sample.bundled import ATTEMPTS, bundled_replies


def main(config: Config) -> None:
    bundled_replies().clear()  # or the old attempts would answer for the solver
    with Runtime(config) as runtime:
        labeller = Labeller(runtime, runtime.solver)

        async def row(job: tuple[Problem, str, int]) -> dict[str, Any]:
            attempt = await labeller.attempt(*job)
            key = runtime.solver.key([user_turn(attempt.plan.prompts[0])], attempt.run)
            graded = {"id": job[0].id, "type": job[1], "trial": job[2], "correct": attempt.correct}
            return graded | attempt.replies[0]._asdict() | {"key": key.hex()}

        jobs = list(product(load_part(config.data, "train"), WORDINGS, range(config.labels.trials)))
        rows = runtime.stages.map("attempt", row, jobs)
        if not config.dry_run:
            write_rows(runtime.out_dir / ATTEMPTS.name, rows)


if __name__ == "__main__":
    run_command(main, "generation.sample.remake")
