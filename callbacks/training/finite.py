"""Stops a training whose numbers are no longer finite, before they are validated or saved."""

from typing import Any

from lightning import Callback, LightningModule, Trainer

from configs.errors import UserError

BATCHES_BETWEEN_CHECKS = 50  # a check makes the CPU wait for the GPU, and the ranks for each other


class StopUnlessFinite(Callback):
    """Raises a UserError on all ranks together when a loss or a weight is NaN or infinite on any of them."""

    _losses_finite: Any = True  # a tensor, which stays on the GPU between checks

    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, output: Any, _: Any, index: int) -> None:
        self._losses_finite = output["loss"].isfinite() & self._losses_finite
        if (index + 1) % BATCHES_BETWEEN_CHECKS == 0:
            self._check(trainer, module)

    def _check(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # In float16 the scaler skips a step that overflows, and halves its scale. Below 1, that has not helped.
        scaler = getattr(trainer.precision_plugin, "scaler", None)
        steps_work = scaler.get_scale() >= 1 if scaler else bool(self._losses_finite)
        numbers: list[Any] = [weight for weight in pl_module.parameters() if weight.requires_grad]
        numbers += [value for name, value in trainer.callback_metrics.items() if name == "val/loss"]
        if not trainer.strategy.reduce_boolean_decision(steps_work and all(one.isfinite().all() for one in numbers)):
            raise UserError(
                f"Training stopped by step {trainer.global_step}, because its loss or its weights are not finite. "
                "Lower optim.lr or set trainer.precision=32-true, and add overwrite=true. Replies stay in the cache."
            )

    on_validation_start = on_validation_end = on_train_epoch_end = _check  # checkpoints are saved after these
