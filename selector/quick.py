"""The selector of config=quick: a frozen encoder, run once for each text, under a linear head that also sees words."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from transformers import AutoConfig

from callbacks.training.module import ExportableModule
from evaluation.tuning import FEWEST_PROBLEMS
from generation.labelling.evidence import Evidence, rank_variants
from generation.labelling.labels import make_label
from generation.llm.local.encoding import DeviceChoice, Encoder
from generation.llm.local.pretrained import load_pretrained
from generation.strategies.linear_head import Array, Features, LinearHead, features_of
from selector.data import SelectorData
from selector.earlier import PROBLEM_TYPE, earlier_selector
from selector.ridge import FOLDS, assign_folds, fit_head
from selector.validation import ScoresById

log = logging.getLogger("parasolve")

DEFAULT_QUICK_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


@dataclass(frozen=True)
class Lessons:
    """All that a linear head is fitted from. It holds no model, so cross-fitting can fit many heads from it."""

    evidence: Sequence[Evidence]
    features: Features
    scheme: str = "advantage"
    picks: int = 1
    seed: int = 0
    prior: LinearHead | None = None  # an earlier export's head
    seen: frozenset[str] = frozenset()  # the ids of the problems that the earlier export was trained on

    def of_rows(self, rows: Array) -> "Lessons":
        return replace(self, evidence=[self.evidence[row] for row in rows], features=self.features.of_rows(rows))

    def folds(self, count: int) -> Array:
        """A fold for each problem. A group, or a problem that occurs twice, stays in one."""
        return assign_folds([one.problem.group or one.problem.fingerprint for one in self.evidence], count, self.seed)

    def fit(self) -> tuple[LinearHead, ScoresById]:
        """The head, and each problem's scores from a head that knew nothing of that problem."""
        targets, folds = self._targets(), self.folds(FOLDS)
        unseen = np.array([one.problem.id not in self.seen for one in self.evidence])
        fitted = fit_head(self.features, targets, folds, self.prior)
        if self.prior is not None and unseen.sum() >= FEWEST_PROBLEMS:
            afresh = fit_head(self.features, targets, folds)
            earlier_error, fresh_error = (np.nansum((targets - one.held_out)[unseen] ** 2) for one in (fitted, afresh))
            if fresh_error < earlier_error:
                fitted, unseen = afresh, np.ones_like(unseen)
        return fitted.head, self.by_id(fitted.held_out, unseen)

    def by_id(self, scores: Array, kept: Array | None = None) -> ScoresById:
        names = self.evidence[0].variants.names
        return {
            one.problem.id: dict(zip(names, row, strict=True))
            for at, (one, row) in enumerate(zip(self.evidence, scores.tolist(), strict=True))
            if kept is None or kept[at]
        }

    def _targets(self) -> Array:
        """Problems by variants, with NaN for unknown.

        For advantage labels they are the rates of success, which the regression splits into ease and advantages.
        """
        names, ranking = self.evidence[0].variants.names, rank_variants(self.evidence)

        def row(one: Evidence) -> Any:
            if self.scheme == "advantage" and one.given is None:
                return [one.rate(name) if one.trials.get(name) else np.nan for name in names]
            label = make_label(one, self.scheme, self.picks, ranking)
            return np.where(label.weights, label.targets, np.nan)

        return np.array([row(one) for one in self.evidence])


class QuickSelector(ExportableModule):
    """It is fitted in one step, so it needs no Trainer, and has no use for an optimiser's settings."""

    kind = "selector"
    head: LinearHead

    def __init__(
        self,
        name: str,
        *,
        variants: Sequence[str],
        max_length: int = 256,
        device: DeviceChoice = None,
        **optimiser: float,
    ) -> None:
        super().__init__()
        self.variants, self._earlier = list(variants), earlier_selector(name)
        config = load_pretrained(AutoConfig, name)
        if not (self._earlier and self._earlier.record.head == "linear"):
            _keep_lower_half(config)
        config.id2label, config.label2id = dict(enumerate(variants)), {one: at for at, one in enumerate(variants)}
        config.problem_type = PROBLEM_TYPE
        self._encoder = Encoder(name, device=device, config=config)
        self.model, self.tokenizer = self._encoder.model, self._encoder.tokenizer
        self.tokenizer.model_max_length = min(max_length, self._encoder.longest)

    def features(self, texts: Sequence[str]) -> Features:
        return features_of(texts, self._encoder.embeddings(texts).numpy())

    def lessons(self, data: SelectorData) -> Lessons:
        """Runs the encoder over the labelled problems, and notes in the record what the selector learns from."""
        config, problems = data.config, [one.problem for one in data.evidence]
        data.describe(self.record)
        self.record.head, self.record.trained_on = "linear", list(data.trained_on)
        log.info("Reading %d problems with %s.", len(problems), self.record.base_model)
        features = self.features([problem.text for problem in problems])
        lessons = Lessons(data.evidence, features, config.labels.scheme, data.picks, config.seed)
        if self._earlier is None:
            return lessons
        earlier, prior = self._earlier.record, None
        if earlier.head == "linear":
            if set(earlier.trained_on) <= {problem.fingerprint for problem in problems}:
                log.info("Every problem of the earlier export is labelled here, so the head is fitted afresh.")
                return lessons
            prior = self._earlier_head()
        used = earlier.trained_problems
        return replace(lessons, prior=prior, seen=frozenset(one.id for one in problems if used.count_among([one])))

    def save_model(self, folder: Path) -> None:
        self.model.save_pretrained(folder)
        self.head.save(folder)

    def _earlier_head(self) -> LinearHead:
        """With a column for each of this run's variants. A new variant starts as the mean of the earlier ones."""
        assert self._earlier is not None
        count = len(self._earlier.variants)
        mixture = np.full((count, len(self.variants)), 1 / count)
        for column, earlier_column in self._earlier.columns_of(self.variants).items():
            mixture[:, column] = np.arange(count) == earlier_column
        return LinearHead.load(self._earlier.folder, self.model.config.hidden_size, count).mixed(mixture)


def _keep_lower_half(config: Any) -> None:
    """An encoder's middle layer tells more about how to ask a problem than its last, and takes half the time."""
    config.num_hidden_layers = (config.num_hidden_layers + 1) // 2
    if getattr(config, "layer_types", None):
        config.layer_types = config.layer_types[: config.num_hidden_layers]
