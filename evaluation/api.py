"""Parasolve from Python. Its methods block, and work in a notebook too."""

import html
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from configs.errors import UserError
from configs.loading import load_config
from evaluation.presenter import Block, blocks
from generation.exports.adopting import as_measured, file_settings
from generation.llm.chat import Reply
from generation.planning import to_run_any
from generation.problems.loading import typed_problem
from generation.problems.problem import Problem
from generation.runtime import Runtime
from generation.strategies.strategy import Strategy
from generation.tasks.judge import CannotTell

__all__ = ["Parasolve", "Solution", "UserError"]


@dataclass(frozen=True)
class Solution:
    """The answer to one problem, and how it was reached."""

    answer: str | None
    replies: list[str]  # several where the strategy votes
    paraphrases: list[tuple[str, str]]  # the variant and the text of each that the solver saw
    tokens: int
    confidence: float | None = None  # where the strategy votes, the share of its calls that gave this answer
    variants: list[str] = field(default_factory=list)  # those that the solver was shown
    reply: str = ""  # the one that gave the answer
    probability: float | None = None  # the estimated chance that the answer is right, where one was fitted
    abstained: bool = False  # that chance is under the threshold of goal.max_error
    model: str = ""  # that wrote the reply


class ResultsDict(dict[str, Any]):
    """What results.json holds. A notebook shows it as a table."""

    html = ""

    def _repr_html_(self) -> str:
        return self.html


class Parasolve:
    """Takes the commands' arguments: `Parasolve("selector=me/selector", "solver.base_url=...")`.

    Close it, or use it in a `with` block, to stop any vLLM that it started.
    """

    def __init__(self, *settings: str) -> None:
        config = load_config(*settings, defaults=["config=", "out_dir=checkpoints/api"])
        self._config = as_measured(config, only_answers=False)
        if self._config.dry_run:
            raise UserError("dry_run is for the commands. Use `parasolve solve` or `parasolve evaluate`.")
        self._strategies: dict[tuple[str | None, str], Strategy] = {}
        self._runtime = Runtime(self._config, long_lived=True)
        self._catalogue = self._runtime.catalogue()
        self._runtime.models.expect(*to_run_any(self._runtime, self._catalogue))

    def rank_types(self, problem: str) -> dict[str, float]:
        """The selector's score for each variant, best first."""
        scores = self._runtime.stages.run(self._catalogue.trained.selector.score(self._problem(problem)))
        return dict(sorted(scores.items(), key=lambda pair: -pair[1]))

    def rewrite(self, question: str) -> str:
        """The rewriter's wording, or the question itself where the rewrite fails its checks."""
        rewrite = self._runtime.stages.run(self._catalogue.trained.rewriter.rewrite(self._problem(question)))
        return question if rewrite.fault else rewrite.text

    def solve(
        self,
        problem: str,
        *,
        strategy: str | None = None,
        choices: Sequence[str] = (),
        columns: Mapping[str, Any] | None = None,
    ) -> Solution:
        """`columns` fill the other placeholders of your prompt."""
        asked = typed_problem(problem, self._config.data.kind, choices, columns or {})
        self._runtime.task.check_columns([asked])
        if (key := (strategy, asked.kind)) not in self._strategies:
            self._strategies[key] = self._catalogue.deployed(
                strategy or self._config.strategy or "original", asked.kind
            )
        attempt = self._runtime.stages.run(self._strategies[key].attempt(asked))
        if attempt.failure or attempt.chosen.reply is None:
            raise UserError(f"There is no answer: {attempt.failure}.")
        return Solution(
            answer=attempt.answer,
            replies=[reply.text for reply in attempt.replies],
            paraphrases=[(one.type, one.text) for one in attempt.shown],
            tokens=attempt.usage.tokens,
            confidence=attempt.confidence,
            variants=attempt.variants,
            reply=attempt.chosen.reply.text,
            probability=attempt.probability,
            abstained=attempt.abstained,
            model=attempt.chosen.model,
        )

    def grade(self, reply: str, gold: str, *, problem: str = "?", columns: Mapping[str, Any] | None = None) -> bool:
        """A judge or a function of your own may need the `problem` and its `columns`."""
        asked = replace(typed_problem(problem, self._config.data.kind, (), columns or {}), answers=(str(gold),))
        checker, given = self._runtime.checker, Reply(reply, "stop", 0, 0)
        try:
            return self._runtime.stages.run(checker.grade(asked, given, checker.reader.read(asked, given)))
        except CannotTell as failure:
            raise UserError(f"The grader has no verdict: {failure}.") from None

    def compare(
        self, problems: str, strategies: str | Sequence[str] = (), *, out_dir: str | Path | None = None
    ) -> dict[str, Any]:
        """What evaluation.run would write to results.json. `problems` is a file, a benchmark or a Hub id.

        With `out_dir`, that file is written there, with attempts.jsonl and report.html.
        """
        from evaluation.evaluate import compare_strategies
        from evaluation.experiment import Experiment
        from evaluation.terminal import save

        config, folder = deepcopy(self._config), None if out_dir is None else Path(out_dir).expanduser()
        named = [strategies] if isinstance(strategies, str) else list(strategies)
        config.data = file_settings(config)
        config.benchmarks, config.strategies = [str(problems)], named or config.strategies
        self._runtime.config = config
        try:
            with Experiment(config, self._runtime.stages) as experiment:
                results = compare_strategies(self._runtime, experiment, folder)
                assert results is not None
                if folder is not None:
                    save(results, experiment.attempt_rows(), folder)
        finally:
            self._runtime.config = self._config
        found = ResultsDict(results.as_json())
        found.html = "".join(map(_html, blocks(results)))
        return found

    def close(self) -> None:
        self._runtime.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _problem(self, text: str) -> Problem:
        return typed_problem(text, self._config.data.kind)


def _html(block: Block) -> str:
    if isinstance(block, str):
        return f"<p>{html.escape(block)}</p>"
    rows = [("th", list(block)), *(("td", cells) for cells in zip(*block.values(), strict=True))]
    lines = ("".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) for tag, cells in rows)
    return f"<table>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>"
