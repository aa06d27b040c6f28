"""What the released commit stored still opens, and the programs in its manual still run.

The files are made at test time by that commit's own code, which is taken from git.
"""

import json
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch

from configs.errors import UserError
from tests.conftest import ROOT, Project, set_up_pearl
from tests.simulated import Simulator
from tests.test_docs import follow
from tests.worlds import by_topic, read_jsonl

RELEASE = "fb0b179"
RUN_COMMANDS = """
import importlib, json, sys
from configs.loading import load_config
for name, output, *settings in json.loads(sys.argv[1]):
    command = importlib.import_module(name)
    with open(output, "w") as sys.stdout:
        command.main(load_config(*settings, defaults=getattr(command, "DEFAULTS", ())))
"""
COMPARED = (
    "strategies=[top_n:2,random_n:2,repeat,same_type:CR:2,paraphrases_only:2,self_consistency:3,"
    "paraphrase_vote:3,best_per_instance:1]"
)


@pytest.fixture(scope="module")
def release(tmp_path_factory, encoder, t5):
    """Two projects that the release has worked in: one with a selector, and one with a rewriter."""
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs a git clone that holds the commit {RELEASE}")
    code = tmp_path_factory.mktemp("release")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=code, check=True)
    with Simulator(chance=by_topic) as server, Simulator() as other_server:
        maths = Project(tmp_path_factory.mktemp("maths"), server)
        maths.add("train", 20)
        maths.settings += [f"model.name={encoder}", "labels.trials=1", "runs=2", "trainer.max_epochs=1"]
        maths.settings += ["verify.judge=true", "labels.max_calls=130"]
        pearl = set_up_pearl(Project(tmp_path_factory.mktemp("pearl"), other_server), t5, train=6)
        pearl.settings += ["trainer.max_epochs=1", "pairs.types_each=6"]
        seen = f"data.test={maths.folder / 'train.jsonl'}"
        jobs = [
            ("selector.train", maths),
            ("selector.predict", maths, seen),
            ("evaluation.run", maths, f"{seen}[:3]", COMPARED, f"out_dir={maths.folder / 'compared'}"),
            ("rewriter.train", pearl),
        ]
        jobs = [[name, str(one.folder / f"{name}.txt"), *one.settings, *more] for name, one, *more in jobs]
        subprocess.run([sys.executable, "-c", RUN_COMMANDS, json.dumps(jobs)], cwd=code, check=True)
        yield SimpleNamespace(code=code, maths=maths, pearl=pearl, seen=seen)


def rows_of(folder):
    return json.loads((folder / "results.json").read_text())["rows"]


def holds_all_of(new_rows, old_rows):
    """Rows may gain fields, and must keep the ones that they had."""
    return [{key: new[key] for key in old} for new, old in zip(new_rows, old_rows, strict=True)] == old_rows


def test_its_cache_still_hits_and_gives_the_same_files(release, tmp_path):
    maths, pearl = release.maths, release.pearl
    calls = maths.server.calls.total() + pearl.server.calls.total()
    maths.run("generation.label", f"out_dir={tmp_path}")
    maths.run("evaluation.run", f"{release.seen}[:3]", COMPARED, f"out_dir={tmp_path}")
    pearl.run("rewriter.pairs", f"out_dir={tmp_path}")
    assert maths.server.calls.total() + pearl.server.calls.total() == calls
    for old in (maths.out / "labels.jsonl", maths.out / "paraphrases.jsonl", pearl.out / "pairs.jsonl"):
        assert holds_all_of(read_jsonl(tmp_path / old.name), read_jsonl(old)), old.name
    old_rows = [row for row in rows_of(maths.folder / "compared") if row["method"] != "paraphrase_vote"]
    new_rows = {row["strategy"]: row for row in rows_of(tmp_path)}
    for old in old_rows:
        kept = {key: old[key] for key in old if key not in ("p_adjusted", "problems_to_settle")}
        assert holds_all_of([new_rows[old["strategy"]]], [kept])


def test_its_labels_paraphrases_and_pairs_can_be_passed_in(release, tmp_path):
    maths, pearl, fresh = release.maths, release.pearl, (f"out_dir={tmp_path}", f"cache_dir={tmp_path}")
    written = maths.server.calls["paraphraser"]
    maths.run("generation.label", *fresh, f"data.labels={maths.out / 'labels.jsonl'}")
    assert holds_all_of(read_jsonl(tmp_path / "labels.jsonl"), read_jsonl(maths.out / "labels.jsonl"))
    maths.run("generation.label", *fresh, f"data.paraphrases={maths.out / 'paraphrases.jsonl'}")
    assert maths.server.calls["paraphraser"] == written
    pearl.run("rewriter.train", *fresh, f"data.pairs={pearl.out / 'pairs.jsonl'}")
    assert (tmp_path / "export" / "model.safetensors").exists()


def test_its_export_and_checkpoint_give_the_same_scores(release, tmp_path, capsys):
    maths = release.maths
    maths.run("selector.export", f"checkpoint={maths.out / 'checkpoints' / 'best.ckpt'}", f"out_dir={tmp_path}")
    for export in (maths.out, tmp_path):
        capsys.readouterr()
        maths.run("selector.predict", release.seen, f"selector={export}")
        old_rows = read_jsonl(maths.folder / "selector.predict.txt")
        for new, old in zip(read_jsonl(capsys.readouterr().out), old_rows, strict=True):
            assert (new["id"], new["scores"]) == (old["id"], pytest.approx(old["scores"], abs=1e-5))


def test_its_export_still_flags_the_problems_that_trained_it(release, tmp_path):
    settings = (release.seen, f"selector={release.maths.out}", "strategies=[selector]", f"out_dir={tmp_path}")
    release.maths.run("evaluation.run", *settings, "runs=1")
    [row] = [row for row in rows_of(tmp_path) if row["strategy"] == "selector"]
    assert row["flags"] == ["10 of these problems were trained on", "2 of these problems chose the checkpoint"]


def test_its_finished_run_is_kept_and_its_unfinished_run_resumes(release, tmp_path):
    out = shutil.copytree(release.maths.out, tmp_path / "out")
    with pytest.raises(UserError, match="finished run"):
        release.maths.run("selector.train", f"out_dir={out}")
    (out / "run.json").write_text(json.dumps(json.loads((out / "run.json").read_text()) | {"state": "training"}))
    steps = torch.load(out / "checkpoints" / "last.ckpt", weights_only=True)["global_step"]
    release.maths.run("selector.train", f"out_dir={out}", "trainer.max_epochs=2")
    assert torch.load(out / "checkpoints" / "last.ckpt", weights_only=True)["global_step"] == 2 * steps
    assert "\n0," not in (out / "logs" / "version_1" / "metrics.csv").read_text(), "the first epoch was not repeated"
    assert json.loads((out / "run.json").read_text())["state"] == "finished"


def test_the_samples_of_its_api_page_run_unchanged(release, project, encoder, t5, monkeypatch, capsys):
    runs = {"selector": release.maths.out, "rewriter": release.pearl.out}
    follow(release.code / "docs" / "api.md", project, encoder, t5, runs, monkeypatch)
    assert "'strategy': 'selector'" in capsys.readouterr().out
    assert (project.folder / "checkpoints" / "own" / "export" / "model.safetensors").exists()
