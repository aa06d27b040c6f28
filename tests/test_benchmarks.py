"""Runs each benchmark at a small size, and checks the part of its output that does not depend on speed."""

import importlib
import re
import sys

import pytest

from tests.conftest import ROOT, SHARED_DATA

# For each benchmark: its small arguments, and what it must print.
SMALL = {
    "grading": (["--only=more-cases"], r"more-cases.jsonl: 54 replies\n.* agrees on 54 "),
    "loading": (["--rows=400"], r"(?s)\.jsonl.* three slices in .*\.csv.* three slices in"),
    "filter": (["--pairs=60"], r"0\.75: keeps [89]\d\.\d% of the paraphrases, drops [89]\d\.\d%"),
    "report": (["--problems=2"], r"\d MB"),
    "throughput": (["--calls=39"], r": 39 calls, "),
    "scale": (["--problems=10"], r"10, .*: 510 calls(?s:.*)10, .*: 0 calls"),
    "serving": (["--seconds=0.3", "--requests=3"], r"ms through the server(?s:.*)failing: \{'its own answer': \d+\}"),
    "selection": (["--problems=150", "--seeds=1"], r"\(simulated\)(?s:.*)\nadvantage +\d\d\.\d\d "),
    "recorded": (
        ["--parts", "selectors", "--logs=gpt35", "--problems=150", "--encoder=ENCODER"],
        r"\| best_variant \| [6-9]\d\.\d\d \| \+0\.00(?s:.*)\| cascade \| [6-9]\d",
    ),
    "validation_cache": (
        [
            "data.train=MATH[:8]",
            "data.val=MATH[12:16]",
            "data.test=MATH[16:18]",
            "trainer.max_epochs=2",
            "optim.lr=0",
            "labels.trials=1",
            "strategies=[selector]",
            "model.name=ENCODER",
        ],
        r"2 validations: the cache saved [4-8] of 8 calls",
    ),
    "speed": (
        ["--problems=4", "--model=ENCODER", "--only=train", "--first=1"],
        r"train: .* 1\.00 times ours",
    ),
}


def test_every_benchmark_that_the_results_cite_is_run_here():
    """The exception waits for minutes by design. test_pacing.py and test_budget.py meet its servers."""
    assert set(re.findall(r"-m benchmarks\.(\w+)", (ROOT / "docs" / "results.md").read_text())) == {*SMALL, "faults"}


@pytest.mark.skipif(not SHARED_DATA.exists(), reason="needs ../shared/data")
@pytest.mark.parametrize("name", SMALL)
def test_a_benchmark_runs_when_small(name, encoder, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    arguments, expected = SMALL[name]
    math = str(SHARED_DATA / "math" / "train.jsonl")
    monkeypatch.setattr(
        sys, "argv", [name, *(word.replace("ENCODER", str(encoder)).replace("MATH", math) for word in arguments)]
    )
    importlib.import_module(f"benchmarks.{name}").main()
    printed = capsys.readouterr().out
    assert re.search(expected, printed), printed
