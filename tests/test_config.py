import subprocess
import sys

import pytest

from configs.errors import UserError
from configs.loading import load_config, recipe_names
from tests.conftest import ROOT


@pytest.mark.parametrize("name", recipe_names())
def test_every_recipe_loads(name):
    assert load_config(f"config={name}") != load_config("config=")


def test_the_paper_recipe_has_the_papers_settings():
    config = load_config("config=paper")
    assert (config.optim.lr, config.optim.batch_size, config.model.max_length) == (2e-5, 16, 512)
    assert (config.trainer["max_epochs"], config.validation.patience, config.labels.trials, config.n) == (50, 3, 3, 5)
    assert (config.solver.backend, config.verifier.model, config.verifier.temperature) == ("vllm", "gpt-4.1-mini", 0)


def test_the_efficient_recipe_takes_a_third_of_the_papers_calls():
    labels = load_config("config=efficient").labels
    assert (labels.scheme, labels.max_calls) == ("advantage", 6500 * 13)


def test_the_samples_caps_never_reach_a_users_own_run():
    assert load_config().trainer == {"max_epochs": 2}
    for own in ("data.train=mine.csv", "data.test=svamp", "solver.model=mine"):
        config = load_config(own)
        assert (config.trainer, config.solver.max_tokens, config.labels.trials, config.runs) == ({}, 2048, 3, 3)


@pytest.mark.parametrize("text", ["025", "no", "1e3", "a: b, [c", "${x}$", "a=b", "${oc.env:HOME}", "\\${x}", "???"])
def test_text_stays_text(text):
    assert load_config(f"solver.model={text}").solver.model == text


def test_values_take_their_types():
    config = load_config(
        *(
            "seed=0",
            "verify.judge=True",
            "trainer.devices=[0,1]",
            "trainer.max_epochs=3",
            "trainer.precision=bf16-mixed",
        ),
        *("strategies=[top_n:3, 'repeat']", "solver.devices=1,2", "solvers=[a,b]", "solver.max_tokens=9"),
    )
    assert config.trainer == {"devices": [0, 1], "max_epochs": 3, "precision": "bf16-mixed"}
    assert (config.verify.judge, config.strategies, config.solver.devices) == (True, ["top_n:3", "repeat"], [1, 2])
    assert [(solver.model, solver.max_tokens) for solver in config.solvers] == [("a", 9), ("b", 9)]


def test_a_file_extends_a_recipe(tmp_path):
    (tmp_path / "mine.yaml").write_bytes(b"\xef\xbb\xbfextends: paper\r\noptim:\r\n  lr: 1e-4\r\n")
    config = load_config(f"config={tmp_path / 'mine.yaml'}", "optim.batch_size=8")
    assert (config.optim.lr, config.optim.batch_size, config.data.val) == (1e-4, 8, "math500")


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("optim.lrr=1", "Unknown key optim.lrr. Did you mean optim.lr"),
        ("optim.lr=fast", "optim.lr has the wrong type"),
        ("runs=1.5", "runs has the wrong type"),
        ("runs=0", "out of range"),
        ("solver=gpt", "group of settings"),
        ("grading=loose", "Choose from: flexible, strict"),
        ("--seed", "key=value"),
        ("mine.yaml", "config=FILE"),
        ("budget.dollars=5", "no model has a price"),
        ("config=papr", "neither a file nor a recipe"),
        ("solver.base_url=localhost:8000", "must be an address"),
        ("solver.api_key_env=sk-abc", "not the key itself"),
        ("solver.vllm_args=[--api-key,abc]", "no key"),
        ("trainer.devices=[0", "not valid YAML"),
    ],
)
def test_a_mistake_is_named(setting, message):
    with pytest.raises(UserError, match=message):
        load_config(setting)


def test_a_mistake_ends_in_status_2_and_help_lists_the_keys(project):
    done = project.shell("generation.label", "data.train=missing.csv")
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    done = project.shell("generation.label", "--help")
    assert (done.returncode, "labels.scheme=top_n" in done.stdout) == (0, True)


def test_generation_loads_no_torch_without_a_local_model(project):
    project.add("train", 1)
    script = (
        "import runpy, sys; runpy.run_module('generation.label', run_name='__main__'); sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script, *project.settings], cwd=ROOT, check=False).returncode == 0
