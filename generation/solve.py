"""Answers problem="...", or each problem of data.test, with strategy=. No gold answer is needed.

With selector= or rewriter=, models that you do not name are those that the export was measured with.
"""

from dataclasses import replace

from configs.command import run_command
from configs.errors import UserError
from configs.schema import Config
from generation.outputs import json_line
from generation.problems.loading import typed_problem
from generation.problems.parts import load_part
from generation.runtime import Runtime
from generation.strategies.attempts import attempt_all
from generation.strategies.catalogue import Catalogue
from generation.strategies.deployment import as_measured, deployed_strategy, file_settings
from generation.strategies.strategy import Attempt

DEFAULTS = ["config="]


def main(config: Config) -> None:
    config = as_measured(config)
    if config.problem is None:
        problems = load_part(file_settings(config), "test", need_gold=False)
        if config.data.kind == "qa":  # with no answers to go by, a file is taken for mathematics
            problems = [one if one.answers or one.choices else replace(one, kind="qa") for one in problems]
    else:
        problems = [typed_problem(config.problem, config.data.kind)]
    with Runtime(config) as runtime:
        strategy = deployed_strategy(Catalogue(runtime, runtime.solver))
        [attempts] = attempt_all(runtime, "solve", [strategy], [one.without_gold() for one in problems], 1)
    if config.dry_run:
        return
    for [attempt] in attempts:
        print(json_line({"id": attempt.problem.id, **attempt.row()}) if config.problem is None else _in_words(attempt))


def _in_words(attempt: Attempt) -> str:
    if attempt.failure:
        raise UserError(f"There is no answer: {attempt.failure}.")
    lines = [f"Types: {' '.join(one.type for one in attempt.plan.paraphrases) or 'none'}"]
    for one in attempt.plan.paraphrases:
        lines.append(f"{one.type}{f' (left out: {one.fault})' if one.fault else ''}: {one.text}")
    lines += [f"\nReply:\n{reply.text}" for reply in attempt.replies]
    lines.append(f"\nAnswer: {attempt.answer or 'none could be read'}")
    lines.append(f"Tokens: {attempt.usage.prompt_tokens:,} in, {attempt.usage.completion_tokens:,} out")
    return "\n".join(lines)


if __name__ == "__main__":
    run_command(main, "generation.solve")
