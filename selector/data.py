"""The selector's DataModule."""

import random
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from lightning import LightningDataModule
from torch.utils.data import DataLoader

from callbacks.buckets import LengthBuckets
from callbacks.ranks import on_rank_zero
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


class SelectorData(LightningDataModule):
    """`evidence` is called once, on rank 0, and may take hours.

    Validation holds a share of the labels, for the loss and its metrics, and the unlabelled `val_problems`,
    for the solver.
    """

    def __init__(
        self,
        config: Config,
        tokenizer: Any,
        evidence: Callable[[], Sequence[Evidence]],
        val_problems: Sequence[Problem] = (),
    ) -> None:
        super().__init__()
        self._config, self._tokenizer = config, tokenizer
        self._find_evidence, self.val_problems = evidence, val_problems
        self.ranking: list[str] = []

    def setup(self, stage: str) -> None:
        if self.ranking:
            return
        config = self._config
        evidence = on_rank_zero(self._find_evidence)
        self.ranking, self.prior = rank_types(evidence), prior_logits(evidence)
        labelled = [(one.problem, make_label(one, config.labels.scheme, config.n, self.ranking)) for one in evidence]
        labelled = [(problem, label) for problem, label in labelled if any(label.weights)]
        random.Random(config.seed).shuffle(labelled)
        held_out = round(config.labels.holdout * len(labelled))
        if not held_out and (config.validation.monitor == "loss" or config.labels.scheme == "advantage"):
            held_out = max(1, len(labelled) // 10)
        if len(labelled) <= held_out:
            raise UserError(f"Only {len(labelled)} problems have usable labels, which is too few to train on.")
        self.problems = [problem for problem, _ in labelled]
        self.train = self._examples(labelled[held_out:])
        self.val = self._examples([*labelled[:held_out], *((problem, UNLABELLED) for problem in self.val_problems)])

    def train_dataloader(self) -> DataLoader:
        return self._loader(self.train, shuffle=True)

    def val_dataloader(self) -> DataLoader:
        return self._loader(self.val, shuffle=False)

    def _examples(self, rows: Sequence[tuple[Problem, Label]]) -> list[Example]:
        tokens = self._tokenizer([problem.text for problem, _ in rows], truncation=True)["input_ids"]
        return [Example(problem.id, ids, label) for (problem, label), ids in zip(rows, tokens, strict=True)]

    def _loader(self, examples: Any, *, shuffle: bool) -> DataLoader:
        size, lengths = self._config.optim.batch_size, [len(example.tokens) for example in examples]
        sampler = LengthBuckets(lengths, size, shuffle=shuffle, seed=self._config.seed)
        return DataLoader(examples, size, sampler=sampler, collate_fn=self._collate)

    def _collate(self, examples: list[Example]) -> dict[str, Any]:
        return {
            "ids": [example.id for example in examples],
            "inputs": pad_right([example.tokens for example in examples], self._tokenizer.pad_token_id),
            "targets": torch.tensor([example.label.targets for example in examples]),
            "weights": torch.tensor([example.label.weights for example in examples]),
        }
