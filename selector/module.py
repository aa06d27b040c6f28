"""The selector's LightningModule: an encoder with one output for each variant."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from torchmetrics.functional.classification import binary_average_precision, binary_f1_score
from torchmetrics.functional.retrieval import retrieval_precision
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from callbacks.training.module import ExportableModule
from callbacks.training.ranks import gather_by_id
from configs.errors import UserError
from generation.llm.local.pretrained import load_pretrained
from generation.tasks.variants import read_variants
from selector.calibration import Calibration, calibrate
from selector.data import SelectorData
from selector.earlier import PROBLEM_TYPE, earlier_selector

DEFAULT_ENCODER = "answerdotai/ModernBERT-base"


def weighted_loss(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    return binary_cross_entropy_with_logits(logits.float(), targets, weight=weights)


def label_metrics(logits: Tensor, targets: Tensor, weights: Tensor) -> dict[str, Tensor]:
    """Micro-averaged over the variants that have a label."""
    scores, helpful, known = logits.sigmoid(), targets > 0.5, weights > 0
    precisions = [retrieval_precision(*row, top_k=5) for row in zip(scores, helpful, strict=True)]
    average = binary_average_precision(scores[known], helpful[known].int()) if helpful.any() else torch.tensor(0.0)
    return {
        "loss": weighted_loss(logits, targets, weights),
        "f1": binary_f1_score(scores[known], helpful[known]),
        "average_precision": average,
        "precision_at_5": torch.stack(precisions).mean(),
    }


class SelectorModule(ExportableModule):
    """Scores each of `variants`, which are Han's twelve types unless they are given.

    With `cautious`, it starts as the fixed list, and its picks and export are calibrated on held-out labels.
    """

    kind = "selector"
    prior: Tensor
    centre: Tensor
    trust: Tensor
    support: Tensor

    def __init__(
        self,
        name: str = DEFAULT_ENCODER,
        *,
        lr: float = 2e-5,
        weight_decay: float = 0.01,
        max_length: int = 512,
        n: int = 5,
        cautious: bool = False,
        variants: Sequence[str] | None = None,
    ) -> None:
        super().__init__()
        variants = self.variants = list(variants or read_variants("han"))
        self.save_hyperparameters(logger=False)
        self.model = load_pretrained(
            AutoModelForSequenceClassification,
            name,
            id2label=dict(enumerate(variants)),
            label2id={name: index for index, name in enumerate(variants)},
            problem_type=PROBLEM_TYPE,
            ignore_mismatched_sizes=True,
            dtype=torch.float32,  # mixed precision keeps its master weights in float32
        ).train()
        longest = min(max_length, getattr(self.model.config, "max_position_embeddings", max_length))
        self.tokenizer = load_pretrained(AutoTokenizer, name, model_max_length=longest)
        self.record.n, self._inherited = n, self._inherit_outputs(name)
        for buffer, shape in (("prior", len(variants)), ("centre", len(variants)), ("trust", ()), ("support", ())):
            self.register_buffer(buffer, torch.zeros(shape))
        self._seen: dict[str, dict[tuple[str, bool], Tensor]] = {"train": {}, "val": {}}

    def setup(self, stage: str) -> None:
        super().setup(stage)
        data = getattr(self.trainer, "datamodule", None)
        if not isinstance(data, SelectorData):
            return
        if list(data.variants) != self.variants:
            raise UserError(f"The labels are for other variants. Make the module with variants={list(data.variants)}.")
        data.describe(self.record)
        if self.hparams["cautious"] and not self.prior.any():
            self.prior.copy_(data.prior)
            head, new = _head(self.model), [at for at in range(len(self.variants)) if at not in self._inherited]
            head.weight.data[new], head.bias.data[new] = 0.0, data.prior[new].to(head.bias)

    def _inherit_outputs(self, name: str) -> set[int]:
        """From an earlier selector, takes each variant's output by its name, and gives the places that got one."""
        earlier = earlier_selector(name)
        if earlier is None or earlier.record.head == "linear":
            return set()
        columns, head = earlier.columns_of(self.variants), _head(self.model)
        theirs = _head(load_pretrained(AutoModelForSequenceClassification, name, dtype=torch.float32))
        head.reset_parameters()
        for own, other in columns.items():
            head.weight.data[own], head.bias.data[own] = theirs.weight.data[other], theirs.bias.data[other]
        return set(columns)

    def forward(self, inputs: dict[str, Tensor]) -> Tensor:
        return self.model(**inputs).logits

    def training_step(self, batch: dict[str, Any], index: int) -> Tensor:
        logits = self(batch["inputs"])
        loss = weighted_loss(logits, batch["targets"], batch["weights"])
        self.log("train/step_loss", loss, prog_bar=True, batch_size=len(logits))
        self._remember("train", batch, logits)
        return loss

    def validation_step(self, batch: dict[str, Any], index: int) -> None:
        self._remember("val", batch, self(batch["inputs"]))

    def on_train_epoch_end(self) -> None:
        self._log_metrics("train", self._pooled("train")[0])

    def on_validation_epoch_end(self) -> None:
        labelled = self._pooled("val")[0]
        self._calibrate(labelled)
        self._log_metrics("val", labelled)

    def validation_picks(self) -> dict[str, dict[str, float]]:
        """The scores for each unlabelled validation problem, as the export would give them."""
        labelled, logits = self._pooled("val")
        calibration, prior = self._calibrate(labelled), self.prior.cpu()
        if self.hparams["cautious"]:
            logits = {id: calibration.apply(row, prior) for id, row in logits.items()}
        return {id: dict(zip(self.variants, row.sigmoid().tolist(), strict=True)) for id, row in logits.items()}

    def save_model(self, folder: Path) -> None:
        """Calibration is linear, so it folds into the last layer and the export stays a plain model."""
        weights = self.model.state_dict()
        if self.hparams["cautious"]:
            head = _head(self.model)
            name = next(name for name, layer in self.model.named_modules() if layer is head)
            calibration = Calibration(float(self.trust), float(self.support), self.centre)
            weights[f"{name}.weight"] = calibration.trust * head.weight.data
            weights[f"{name}.bias"] = calibration.apply(head.bias.data, self.prior)
        self.model.save_pretrained(folder, state_dict=weights)

    def _remember(self, part: str, batch: dict[str, Any], logits: Tensor) -> None:
        rows = torch.stack([logits.detach().float(), batch["targets"], batch["weights"]], dim=1).cpu()
        # A held-out label and a validation problem come from two files, and may share an id.
        self._seen[part] |= {(id, bool(row[2].any())): row.clone() for id, row in zip(batch["ids"], rows, strict=True)}

    def _pooled(self, part: str) -> tuple[list[Tensor], dict[str, Tensor]]:
        """Over all ranks: the logits, targets and weights of labelled rows, and the logits of the others by id."""
        rows = sorted(gather_by_id(self._seen[part]).items())
        labelled = [row for (_, has_label), row in rows if has_label]
        columns = list(torch.stack(labelled).unbind(dim=1)) if labelled else []
        return columns, {id: row[0] for (id, has_label), row in rows if not has_label}

    def _calibrate(self, labelled: list[Tensor]) -> Calibration:
        calibration = calibrate(*labelled) if labelled else Calibration(0.0, 0.0, self.centre.cpu())
        self.trust.fill_(calibration.trust)
        self.support.fill_(calibration.support)
        self.centre.copy_(calibration.centre)
        return calibration

    def _log_metrics(self, part: str, labelled: list[Tensor]) -> None:
        self._seen[part] = {}
        if labelled:
            metrics = label_metrics(*labelled) | (
                {"trust": self.trust, "support": self.support} if part == "val" else {}
            )
            self.log_agreed({f"{part}/{name}": float(value) for name, value in metrics.items()})


def _head(model: torch.nn.Module) -> torch.nn.Linear:
    return [layer for layer in model.modules() if isinstance(layer, torch.nn.Linear)][-1]
