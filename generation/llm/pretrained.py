"""Loads transformers models, and picks the device and number type for them."""

import os
from collections.abc import Sequence
from typing import Any

import torch
import transformers

from configs.errors import UserError

IGNORED = -100  # a label that takes no part in the loss


def load_pretrained(loader: Any, name: str, **options: Any) -> Any:
    """`loader.from_pretrained(name)`, with a message in place of its many exceptions."""
    transformers.logging.disable_progress_bar()
    if "TRANSFORMERS_VERBOSITY" not in os.environ:
        transformers.logging.set_verbosity_error()  # a new head is reported as missing weights
    try:
        return loader.from_pretrained(name, **options)
    except (OSError, ValueError) as error:
        cause = str(error).strip().splitlines()[0][:300]
        raise UserError(f"Cannot load the model {name}. Give a model folder or a Hub id. ({cause})") from None


def best_device(index: int = 0) -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda", index)
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def has_bfloat16(device_type: str) -> bool:
    """In hardware: emulated bfloat16 is slower than float32."""
    if device_type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device_type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def pad_right(rows: Sequence[Sequence[int]], filler: int) -> dict[str, torch.Tensor]:
    def pad(values: Sequence[Sequence[int]], value: int) -> torch.Tensor:
        width = max(map(len, values))
        return torch.tensor([[*row, *[value] * (width - len(row))] for row in values])

    return {"input_ids": pad(rows, filler), "attention_mask": pad([[1] * len(row) for row in rows], 0)}
