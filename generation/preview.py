"""Shows how your problems were read, and the exact prompts for the first of them. It calls no model.

It reads data.train, data.val and data.test, as far as they are set.
"""

from collections.abc import Iterator

from configs.command import printable, run_command
from configs.schema import Config
from generation.exports.adopting import with_export_task
from generation.llm.chat import Message
from generation.paraphrasing.prompts import paraphrase_prompt
from generation.problems.loading import read_part, reading_once
from generation.problems.problem import Problem
from generation.problems.sources import Part
from generation.tasks.task import Task

DEFAULTS = ["config="]
KEYS = ["data", "preview_problems", "prompt", "variants", "columns"]
REWORDING = "<the paraphraser's rewording>"


def main(config: Config) -> None:
    config = with_export_task(config)
    task = Task.from_config(config)
    parts: list[Part] = ["train", "val", "test"]
    with reading_once():
        for part in [part for part in parts if f"data.{part}" in config.given and getattr(config.data, part)] or parts[
            :1
        ]:
            problems, readings = read_part(config.data, part, need_gold=False)
            print(printable("\n".join([f"== data.{part}", *(reading.describe() for reading in readings)])))
            task.check_columns(problems)
            for number, problem in enumerate(problems[: config.preview_problems]):
                print(printable("\n".join(_describe(task, problem, with_variants=number == 0))))


def _describe(task: Task, problem: Problem, *, with_variants: bool) -> Iterator[str]:
    yield f"\n-- Problem {problem.id}, gold answer: {' | '.join(problem.answers) or 'none'}"
    yield from _turns(task.messages(problem))
    rewording = next((variant for variant in task.variants.values() if variant.rewrite), None)
    for name, variant in task.variants.items() if with_variants else ():
        if variant is rewording:
            yield f"\n-- What the paraphraser is asked for the variant {name}"
            yield from _turns(paraphrase_prompt(problem.text, variant, []))
        # Variants that only reword all look alike before their rewordings are written.
        if variant is rewording or not variant.is_rewording:
            changes = "".join(f", solver.{key}" for key in variant.solver)
            yield f"\n-- The same problem as the variant {name}{changes and ', with its own' + changes[1:]}"
            yield from _turns(task.messages(problem, name, text=REWORDING if variant.rewrite else None))


def _turns(messages: list[Message]) -> Iterator[str]:
    return (f"[{message['role']}]\n{message['content']}" for message in messages)


if __name__ == "__main__":
    run_command(main, "generation.preview")
