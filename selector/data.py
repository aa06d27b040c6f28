"""The selector's DataModule."""

import logging
import random
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from callbacks.training.data import BucketedData
from configs.errors import UserError
from configs.schema import Config
from generation.exports.describing import describe_run
from generation.exports.record import ExportRecord, UsedProblems
from generation.labelling.evidence import Evidence, rank_variants
from generation.labelling.labels import Label, make_label
from generation.llm.local.pretrained import pad_right
from generation.problems.parts import split_off
from generation.problems.problem import Problem
from generation.strategies.catalogue import number_of_picks
from generation.tasks.task import Task
from selector.calibration import prior_logits

log = logging.getLogger("parasolve")

NO_PROBLEMS = UsedProblems()


class Example(NamedTuple):
    id: str
    tokens: list[int]
    label: Label


class SelectorData(BucketedData):
    """Validation holds a share of the labels, for the loss and its metrics, and `val_problems`, for the solver.

    `seen_before` are the problems of an earlier export that training starts from. They are the last to be held out.
    """

    def __init__(
        self,
        config: Config,
        tokenizer: Any,
        evidence: Callable[[], Sequence[Evidence]],
        val_problems: Sequence[Problem] = (),
        seen_before: UsedProblems = NO_PROBLEMS,
    ) -> None:
        super().__init__(config, tokenizer, evidence)
        self.val_problems, self._seen_before = val_problems, seen_before

    def build(self, prepared: Sequence[Evidence]) -> None:
        config, scheme = self.config, self.config.labels.scheme
        if not prepared:
            raise UserError("Every labelled problem is a validation or test problem, so there is none to train on.")
        self.evidence, self.variants = prepared, prepared[0].variants
        self.ranking, self.prior = rank_variants(prepared), prior_logits(prepared)
        self.shares_prompts = self.variants.can_share_a_prompt and config.data.attempts is None
        self.picks = number_of_picks(config.given_n, len(self.variants), self.shares_prompts)
        if scheme == "top_n" and self.picks == len(self.variants):
            log.warning("With n=%d every variant is in every label, so there is nothing to learn. Lower n.", self.picks)
        labelled = [(one.problem, make_label(one, scheme, self.picks, self.ranking)) for one in prepared]
        labelled = [(problem, label) for problem, label in labelled if any(label.weights)]
        random.Random(config.seed).shuffle(labelled)
        labelled.sort(key=lambda row: self._seen_before.count_among([row[0]]))
        count = self.held_out_count(len(labelled), needed=not self.val_problems or scheme == "advantage")
        held_out, trained = split_off(labelled, count, lambda row: row[0])
        if not trained:
            raise UserError(f"Only {len(labelled)} problems have usable labels, which is too few to train on.")
        # The held-out labels count too: they rank the variants, and calibrate the scores.
        self.trained_on = [one.problem.fingerprint for one in prepared]
        self.trained_on += sorted(self._seen_before.fingerprints.difference(self.trained_on))
        self.held_out = [problem for problem, _ in held_out]
        unlabelled = Label([], [0.0] * len(self.variants), [0.0] * len(self.variants))
        self.train = self._examples(trained)
        self.val = self._examples([*held_out, *((problem, unlabelled) for problem in self.val_problems)])

    def describe(self, record: ExportRecord) -> None:
        """Writes into a selector's record what its labels decide."""
        record.ranking, record.n = self.ranking, self.picks
        record.strategy = "selector" if self.shares_prompts else "route"
        if not record.prompts:  # in a user's own Trainer, nothing else has described the run
            task = Task.from_config(self.config, self.variants)
            describe_run(record, self.config, task, task.check_columns([one.problem for one in self.evidence]))

    def collate(self, examples: list[Example]) -> dict[str, Any]:
        return {
            "ids": [example.id for example in examples],
            "inputs": pad_right([example.tokens for example in examples], self.tokenizer.pad_token_id),
            "targets": torch.tensor([example.label.targets for example in examples]),
            "weights": torch.tensor([example.label.weights for example in examples]),
        }

    def _examples(self, rows: Sequence[tuple[Problem, Label]]) -> list[Example]:
        tokens = self.tokenise([problem.text for problem, _ in rows])
        return [Example(problem.id, ids, label) for (problem, label), ids in zip(rows, tokens, strict=True)]
