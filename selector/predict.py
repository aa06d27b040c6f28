"""Ranks the paraphrase types for problem="...", or each problem of data.test, with selector=, and prints JSON Lines."""

from configs.command import run_command
from configs.schema import Config
from generation.outputs import json_line
from generation.paraphrasing.types import CODES
from generation.problems.loading import typed_problem
from generation.problems.parts import load_part
from generation.strategies.selecting import Selector, best_types


def main(config: Config) -> None:
    if config.problem is None:
        problems = load_part(config.data, "test", need_gold=False)
    else:
        problems = [typed_problem(config.problem, config.data.kind)]
    selector = Selector(config.selector or str(config.out_path / "export"))
    n = config.n if "n" in config.given else selector.record.n
    for problem, scores in zip(problems, selector.scores([problem.text for problem in problems]), strict=True):
        print(
            json_line(
                {
                    "id": problem.id,
                    "types": best_types(scores, n, selector.record.floor),
                    "scores": dict(zip(CODES, scores, strict=True)),
                }
            )
        )


if __name__ == "__main__":
    run_command(main, "selector.predict")
