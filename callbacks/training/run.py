"""The course of a training command: checks, fit or resume, test, and publish."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, TypeVar

from lightning import Callback, LightningDataModule, seed_everything
from lightning.pytorch.loggers import WandbLogger

from callbacks.training.hub import check_hub, upload
from callbacks.training.module import ExportableModule
from callbacks.training.ranks import outlast_rank_zero
from callbacks.training.run_folder import RunFolder
from callbacks.training.trainer import build_trainer, leave_room_for_trainer
from configs.errors import UserError
from configs.schema import Config
from evaluation.card import write_card
from evaluation.experiment import run_experiment
from evaluation.presenting import SAMPLE_NOTE, present
from evaluation.results import summarise
from evaluation.tracking import tracked
from generation.exports import Record, describe_role, fingerprints, prompts_hash, public_name
from generation.problems.parts import Parts, source_of
from generation.problems.problem import Problem
from generation.runtime import Runtime
from generation.strategies.attempts import attempt_all
from generation.strategies.catalogue import Catalogue
from generation.strategies.names import Name

log = logging.getLogger("parasolve")

Module = TypeVar("Module", bound=ExportableModule)


class Training:
    """Use it in a `with` block, on every rank."""

    def __init__(self, config: Config, kind: str) -> None:
        self.config, self._kind = config, kind
        check_hub(config.hub)
        self.folder = RunFolder(config, kind)
        leave_room_for_trainer(config)
        seed_everything(config.seed, verbose=False)
        self._cleanup = ExitStack()
        self.runtime = self._cleanup.enter_context(Runtime(config))
        self._wandb_run: Any = None

    def __enter__(self) -> "Training":
        return self

    def __exit__(self, error_type: Any, *details: Any) -> None:
        self._cleanup.__exit__(error_type, *details)
        if error_type is UserError:
            outlast_rank_zero()

    def new_module(self, kind: Callable[..., Module], name: str, parts: Parts, **options: Any) -> Module:
        optim, length = self.config.optim, self.config.model.max_length
        module = kind(name, lr=optim.lr, weight_decay=optim.weight_decay, max_length=length, **options)
        module.record = self._new_record(name, parts)
        return module

    def _new_record(self, base_model: str, parts: Parts) -> Record:
        config = self.config
        data = {}
        for part, problems in parts._asdict().items():
            if problems:
                source = source_of(config.data, part) or f"held out of {public_name(config.data.train)}"  # type: ignore[arg-type]
                data[part] = f"{public_name(source)}, {len(problems):,} problems"
        if made_elsewhere := config.data.labels or config.data.pairs:
            data["train"] = public_name(made_elsewhere)
        return Record(
            self._kind,
            public_name(base_model),
            config.n,
            solver=describe_role(config.solver),
            paraphraser=describe_role(config.paraphraser),
            verifier=describe_role(config.verifier) if config.verify.judge else {},
            task=parts.train[0].kind,
            prompts=prompts_hash(),
            data=data,
            trained_on=fingerprints(parts.train),
            validated_on=fingerprints(parts.val),
        )

    def fit(
        self,
        module: Module,
        data: LightningDataModule,
        callbacks: Sequence[Callback],
        *,
        float16_safe: bool = True,
    ) -> Module | None:
        """Gives the best model to rank 0, and None to the others, whose work is then done."""
        folder = self.folder
        trainer = build_trainer(self.config, callbacks, folder.checkpoints, float16_safe=float16_safe)
        if trainer.is_global_zero:
            folder.begin()
            self._wandb_run = self._cleanup.enter_context(tracked(self.config, self._kind))
            if self._wandb_run is not None:
                trainer.loggers.append(WandbLogger(experiment=self._wandb_run))
        if folder.state != "trained":
            resume = folder.last if folder.state == "training" else None
            if resume and trainer.is_global_zero:
                log.info("Resuming from %s.", resume)
            try:
                trainer.fit(module, datamodule=data, ckpt_path=resume, weights_only=True)
            except SystemExit as ending:  # Lightning turns Ctrl-C into a bare status 1
                raise ending.__context__ if isinstance(ending.__context__, KeyboardInterrupt) else ending from None
        if not trainer.is_global_zero:
            return None
        if not folder.best.exists():
            log.warning("No checkpoint was saved, so the last weights are exported, not the best.")
            return module.cpu()
        folder.mark("trained")
        trainer.strategy.optimizers = []  # their state is twice the model's size
        module.zero_grad()
        return type(module).from_checkpoint(folder.best)

    def test(
        self, catalogue: Catalogue, names: Sequence[Name], problems: Sequence[Problem], record: Record
    ) -> dict[str, Any]:
        """Measures the export as evaluation.run would, and puts the results in `record`."""
        source = source_of(self.config.data, "test")
        outcomes = run_experiment(catalogue, names, public_name(source or "held-out problems"), problems)
        results = summarise(outcomes, self.config, [SAMPLE_NOTE] if source == "sample" else [])
        present(results, outcomes, self.config.out_path, self._wandb_run)
        record.finding = " ".join([results["finding"], *results["notes"]])
        record.results = results["rows"]
        return results

    def finish(self, best: ExportableModule, tested: Sequence[Name], parts: Parts, **export: object) -> None:
        """Exports, tests and publishes. `export` is the setting under which strategies find the export."""
        best.export(self.folder.export)
        if parts.test:
            self.test(Catalogue(self.runtime, self.runtime.solver, **export), tested, parts.test, best.record)  # type: ignore[arg-type]
        self.publish(best.record)

    def rehearse(self, parts: Parts) -> None:
        """For a dry run: the solver's calls in validation and the test, were every wording a new one."""
        config, catalogue = self.config, Catalogue(self.runtime, self.runtime.solver)
        original = catalogue.strategy(Name("original"))
        epochs = config.trainer["max_epochs"] if config.validation.monitor == "accuracy" else -1
        for stage, problems, rounds in (("validate", parts.val, epochs), ("test", parts.test, 1)):
            wordings = [replace(one, text=one.text + " " * count) for one in problems for count in range(rounds + 1)]
            attempt_all(self.runtime, stage, [original], wordings, config.runs)

    def check_solver(self, parts: Parts) -> None:
        """Before the long work, since validation and the test come only after it."""
        if parts.val or parts.test:
            self.runtime.stages.run(self.runtime.solver.check())

    def publish(self, record: Record) -> None:
        write_card(self.folder.export, record)
        self.folder.mark("finished")
        log.info("The export is %s.", self.folder.export)
        if self._wandb_run is not None:
            import wandb

            artifact = wandb.Artifact(self._kind, type="model")
            artifact.add_dir(str(self.folder.export), skip_cache=True, policy="immutable")  # makes no copy
            self._wandb_run.log_artifact(artifact)
        upload(self.config.hub, self.folder.export)
