"""Sets up Lightning's Trainer for the hardware."""

import difflib
import inspect
import logging
import re
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger

from callbacks.solver_accuracy import METRIC
from callbacks.training.checkpoints import AtomicCheckpoints
from callbacks.training.progress import EpochLines, StderrBar
from configs.errors import UserError
from configs.schema import Config
from generation.llm.pretrained import has_bfloat16

SHARED_GPU_FLAG = "--gpu-memory-utilization=0.6"
EXPECTED_WARNINGS = (
    ".*does not have many workers",  # rows are tokenised once, so workers would have nothing to do
    ".*Checkpoint directory .* exists and is not empty",
    ".*is smaller than the logging interval",
    ".*LeafSpec",
    "Found keys that are in the model state dict but not",  # LoRA saves no frozen weights
)


def choose_precision(device_type: str, *, float16_safe: bool) -> str:
    if device_type != "cuda":
        return "32-true"
    if has_bfloat16("cuda"):
        return "bf16-mixed"
    return "16-mixed" if float16_safe else "32-true"


def build_trainer(config: Config, callbacks: Sequence[Callback], folder: Path, *, float16_safe: bool = True) -> Trainer:
    _check_keys(config.trainer)
    for pattern in EXPECTED_WARNINGS:
        warnings.filterwarnings("ignore", pattern)
    logging.getLogger("lightning.pytorch.utilities.rank_zero").addFilter(
        lambda record: "Tip:" not in record.getMessage()
    )
    on_gpu = torch.cuda.is_available() and config.trainer.get("accelerator", "auto") in (
        "auto",
        "gpu",
        "cuda",
    )
    monitor, mode = (METRIC, "max") if config.validation.monitor == "accuracy" else ("val/loss", "min")
    saving: dict[str, Any] = {"dirpath": folder, "enable_version_counter": False}
    options: dict[str, Any] = {
        "precision": choose_precision("cuda" if on_gpu else "cpu", float16_safe=float16_safe),
        "devices": _free_gpus(config) if on_gpu else "auto",
        "num_sanity_val_steps": 0,
        "log_every_n_steps": 10,
        "enable_model_summary": False,
        "enable_progress_bar": False,
        "default_root_dir": config.out_path,
        "logger": [CSVLogger(config.out_path, name="logs")],
        "plugins": [AtomicCheckpoints()],
        "callbacks": [
            *callbacks,
            EarlyStopping(monitor, mode=mode, patience=config.validation.patience, check_on_train_epoch_end=False),
            ModelCheckpoint(
                filename="best",
                monitor=monitor,
                mode=mode,
                save_weights_only=True,
                save_on_train_epoch_end=False,
                **saving,
            ),
            ModelCheckpoint(filename="last", **saving),
        ],
    }
    if config.trainer.get("enable_progress_bar", sys.stderr.isatty()):
        options["enable_progress_bar"] = True
        options["callbacks"].append(StderrBar())
    else:
        options["callbacks"].append(EpochLines(monitor))
    try:
        return Trainer(**(options | config.trainer))
    except Exception as error:  # Lightning raises many kinds for a bad value
        raise UserError(f"Lightning refuses the trainer settings {config.trainer}: {error}") from None


def leave_room_for_trainer(config: Config) -> None:
    """A vLLM with no GPUs of its own would take nine tenths of the trainer's."""
    for role in (config.solver, config.paraphraser, config.verifier):
        sized = any("memory" in flag for flag in role.vllm_args)
        if role.backend == "vllm" and torch.cuda.is_available() and not role.devices and not sized:
            role.vllm_args = [*role.vllm_args, SHARED_GPU_FLAG]


def _free_gpus(config: Config) -> list[int] | str:
    taken = {*config.solver.devices, *config.paraphraser.devices, *config.verifier.devices}
    return (taken and [gpu for gpu in range(torch.cuda.device_count()) if gpu not in taken]) or "auto"


def _check_keys(settings: dict[str, Any]) -> None:
    parameters = inspect.signature(Trainer.__init__).parameters
    for key, value in settings.items():
        if key == "callbacks":
            raise UserError("trainer.callbacks cannot be set here. For callbacks of your own, see docs/api.md.")
        if key == "strategy" and not re.fullmatch(r"auto|ddp(_find_unused_parameters_\w+)?", str(value)):
            raise UserError(f"trainer.strategy={value} is not supported. Use auto or ddp.")
        if key not in parameters:
            close = difflib.get_close_matches(key, parameters, n=1)
            hint = f"Did you mean trainer.{close[0]}?" if close else "Use an argument of Lightning's Trainer."
            raise UserError(f"Unknown key trainer.{key}. {hint}")
        if isinstance(value, str) and "str" not in str(parameters[key].annotation) and key != "precision":
            raise UserError(f"trainer.{key}={value} has the wrong type. It takes {parameters[key].annotation}.")
