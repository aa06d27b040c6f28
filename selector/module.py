"""The selector's LightningModule: an encoder with twelve outputs, one for each paraphrase type."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from torchmetrics.functional.classification import binary_average_precision, binary_f1_score
from torchmetrics.functional.retrieval import retrieval_precision
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from callbacks.module import ExportableModule
from callbacks.ranks import gather_by_id
from generation.exports import fingerprints
from generation.llm.pretrained import load_pretrained
from generation.paraphrasing.types import CODES
from generation.strategies.selecting import best_types
from selector.data import SelectorData

DEFAULT_ENCODER = "answerdotai/ModernBERT-base"


def weighted_loss(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    return binary_cross_entropy_with_logits(logits.float(), targets, weight=weights)


def label_metrics(logits: Tensor, targets: Tensor, weights: Tensor) -> dict[str, Tensor]:
    """Micro-averaged over the types that have a label."""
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
    kind = "selector"

    def __init__(
        self,
        name: str = DEFAULT_ENCODER,
        *,
        lr: float = 2e-5,
        weight_decay: float = 0.01,
        max_length: int = 512,
        n: int = 5,
    ) -> None:
        super().__init__()
        self.save_hyperparameters(logger=False)
        self.model = load_pretrained(
            AutoModelForSequenceClassification,
            name,
            id2label=dict(enumerate(CODES)),
            label2id={code: index for index, code in enumerate(CODES)},
            problem_type="multi_label_classification",
            ignore_mismatched_sizes=True,
            dtype=torch.float32,  # mixed precision keeps its master weights in float32
        ).train()
        longest = min(max_length, getattr(self.model.config, "max_position_embeddings", max_length))
        self.tokenizer = load_pretrained(AutoTokenizer, name, model_max_length=longest)
        self.record.n = n
        self._seen: dict[str, dict[str, Tensor]] = {"train": {}, "val": {}}

    def setup(self, stage: str) -> None:
        data = getattr(self.trainer, "datamodule", None)
        if isinstance(data, SelectorData):
            self.record.ranking, self.record.trained_on = data.ranking, fingerprints(data.problems)

    def forward(self, inputs: dict[str, Tensor]) -> Tensor:
        return self.model(**inputs).logits

    def training_step(self, batch: dict[str, Any], index: int) -> Tensor:
        logits = self(batch["inputs"])
        loss = weighted_loss(logits, batch["targets"], batch["weights"])
        self.log("train/step_loss", loss, prog_bar=True, batch_size=len(logits))
        self._remember("train", batch, logits)
        return loss

    def validation_step(self, batch: dict[str, Any], index: int) -> dict[str, Any]:
        logits = self(batch["inputs"])
        self._remember("val", batch, logits)
        rows = zip(batch["ids"], logits.tolist(), batch["weights"].any(dim=1).tolist(), strict=True)
        return {"picks": {id: best_types(scores, self.record.n) for id, scores, labelled in rows if not labelled}}

    def on_train_epoch_end(self) -> None:
        self._log_metrics("train")

    def on_validation_epoch_end(self) -> None:
        self._log_metrics("val")

    def _remember(self, part: str, batch: dict[str, Any], logits: Tensor) -> None:
        rows = torch.stack([logits.detach().float(), batch["targets"], batch["weights"]], dim=1).cpu()
        self._seen[part] |= {id: row.clone() for id, row in zip(batch["ids"], rows, strict=True) if row[2].any()}

    def _log_metrics(self, part: str) -> None:
        rows, self._seen[part] = gather_by_id(self._seen[part]), {}
        if rows:
            metrics = label_metrics(*torch.stack(list(rows.values())).unbind(dim=1))
            named = {f"{part}/{name}": float(value) for name, value in metrics.items()}
            self.log_dict(named, sync_dist=True, reduce_fx="max")
