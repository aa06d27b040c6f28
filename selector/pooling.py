"""Has an encoder classify the mean of a text's tokens, while it stays a plain transformers model."""

from typing import Any

import torch

DROWNS_RESIDUAL = 30.0
PRE_TANH_SCALE = 0.5  # keeps the pooler's tanh nearly linear


@torch.no_grad()
def pool_by_mean(model: Any) -> None:
    """ModernBERT has a setting for it. BERT reads its first token, so its last layer is made to put the mean there.

    Other encoders are left as they are.
    """
    if hasattr(model.config, "classifier_pooling"):
        model.config.classifier_pooling = "mean"
    if model.config.model_type != "bert":
        return
    last, pooler, identity = model.bert.encoder.layer[-1], model.bert.pooler, torch.eye(model.config.hidden_size)
    for name, parameter in (*last.named_parameters(), *pooler.named_parameters()):
        parameter.fill_(name.endswith("LayerNorm.weight"))  # with no queries, attention is the same for all tokens
        parameter.requires_grad = False
    last.attention.self.value.weight.copy_(identity)
    last.attention.output.dense.weight.copy_(DROWNS_RESIDUAL * identity)
    pooler.dense.weight.copy_(PRE_TANH_SCALE * identity)
