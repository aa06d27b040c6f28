"""The selector's DataModule."""

import random
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from callbacks.training.data import BucketedData
from configs.errors import UserError
from configs.schema import Config
from generation.labelling.evidence import Evidence, rank_types
from generation.labelling.labels import Label, make_label
from generation.llm.pretrained import pad_right
from generation.paraphrasing.types import CODES
from generation.problems.problem import Problem
from selector.calibration import prior_logits

UNLABELLED = Label([], [0.0] * len(CODES), [0.0] * len(CODES))


class Example(NamedTuple):
    id: str
    tokens: list[int]
    label: Label


class SelectorData(BucketedData):
    """Validation holds a share of the labels, for the loss and its metrics, and `val_problems`, for the solver."""

    def __init__(
        self,
        config: Config,
        tokenizer: Any,
        evidence: Callable[[], Sequence[Evidence]],
        val_problems: Sequence[Problem] = (),
    ) -> None:
        super().__init__(config, tokenizer, evidence)
        self.val_problems = val_problems

    def build(self, prepared: Sequence[Evidence]) -> None:
        config, scheme = self.config, self.config.labels.scheme
        self.ranking, self.prior = rank_types(prepared), prior_logits(prepared)
        labelled = [(one.problem, make_label(one, scheme, config.n, self.ranking)) for one in prepared]
        labelled = [(problem, label) for problem, label in labelled if any(label.weights)]
        random.Random(config.seed).shuffle(labelled)
        held_out = self.held_out_count(len(labelled), needed=not self.val_problems or scheme == "advantage")
        if len(labelled) <= held_out:
            raise UserError(f"Only {len(labelled)} problems have usable labels, which is too few to train on.")
        self.problems = [problem for problem, _ in labelled]
        self.train = self._examples(labelled[held_out:])
        self.val = self._examples([*labelled[:held_out], *((problem, UNLABELLED) for problem in self.val_problems)])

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
