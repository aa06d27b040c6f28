"""The callback that validates a model by the solver's accuracy."""

import pytest
import torch
from lightning import Trainer

from configs import UserError
from parasolve import Parasolve
from parasolve_core.exports.sources import read_record
from selector.data import SelectorData
from selector.module import SelectorModule
from tests.support.finished_runs import curve, share_of_helpful_types
from tests.support.worlds import HELPFUL, make_problems, write_jsonl


def test_stops_early_on_the_solvers_accuracy_and_exports_the_best(trained):
    accuracies = curve(trained.out, "val/accuracy")
    best = max(accuracies, key=accuracies.get)
    assert max(accuracies) == best + 6 < 49
    assert torch.load(trained.out / "checkpoints" / "best.ckpt", weights_only=True)["epoch"] == best


def test_picks_seen_before_cost_no_call(training):
    training.run("selector.train", "optim.lr=0", "trainer.max_epochs=1")
    calls = training.server.calls.total()
    training.run("selector.train", "optim.lr=0", "trainer.max_epochs=3", "overwrite=true")
    assert len(curve(training.out, "val/accuracy", version=1)) == 3
    assert training.server.calls.total() == calls


def test_watching_the_loss_needs_no_solver(project, encoder):
    rows = [{"problem": one.text, "labels": sorted(HELPFUL[one.subject])} for one in make_problems(90)]
    labels = write_jsonl(project.folder / "theirs.jsonl", rows)
    project.server.__exit__()
    settings = ["validation.monitor=loss", "optim.lr=5e-3", "trainer.max_epochs=12"]
    project.run("selector.train", f"data.labels={labels}", f"model.name={encoder}", *settings)
    assert share_of_helpful_types(project.out / "export", make_problems(30, "new")) >= 0.8
    assert "Not measured" in (project.out / "export" / "README.md").read_text()


def test_the_parts_work_in_a_users_own_trainer(training, encoder):
    training.server.chance = lambda problem, codes: bool(codes) and problem.subject == "farm"
    training.run("generation.label")
    with Parasolve(*training.settings) as api:
        module = SelectorModule(str(encoder))
        data = SelectorData.from_labels(training.out / "labels.jsonl", module.tokenizer)
        callbacks = [api.solver_accuracy(data, training.folder / "val.jsonl")]
        trainer = Trainer(max_epochs=1, callbacks=callbacks, default_root_dir=training.folder)
        trainer.fit(module, data)
    assert trainer.callback_metrics["val/accuracy"] == pytest.approx(3 / 7), "only the picks on farms were answered"
    assert trainer.callback_metrics["val/accuracy_original"] == 0


def test_validation_strategy_says_what_is_measured(training):
    training.server.chance = lambda problem, codes: len(codes) == 1
    training.run("selector.train", "validation.strategy=route", "trainer.max_epochs=1")
    assert curve(training.out, "val/accuracy") == curve(training.out, "val/accuracy_best_variant") == {0: 1}
    assert read_record(training.out / "export", "selector").strategy == "route", "the export keeps what was validated"
    with pytest.raises(UserError, match="one strategy that runs the selector"):
        training.run("selector.train", "validation.strategy=top_n", "overwrite=true")
