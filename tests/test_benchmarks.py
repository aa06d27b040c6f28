"""Runs each benchmark at a small size, and checks the part of its output that does not depend on speed."""

import importlib
import re
import sys

import pytest

from tests.support.paths import ROOT, SHARED_DATA

# For each benchmark: its small arguments, and what it must print.
SMALL = {
    "grading": (["--only=more-cases"], r"more-cases.jsonl: 54 replies\n.* agrees on 54 "),
    "loading": (["--rows=400"], r"(?s)\.jsonl.* three slices in .*\.csv.* three slices in"),
    "filter": (["--pairs=60"], r"0\.75: keeps [89]\d\.\d% of the paraphrases, drops [89]\d\.\d%"),
    "report": (["--problems=2"], r"\d MB"),
    "throughput": (["--calls=39"], r": 39 calls, "),
    "scale": (["--problems=10"], r"10, .*: 510 calls(?s:.*)10, .*: 0 calls"),
    "serving": (["--seconds=0.3", "--requests=3"], r"ms through the server(?s:.*)failing: \{'its own answer': \d+\}"),
    "recorded": (
        ["--parts", "selectors", "--logs=gpt35", "--problems=150", "--encoder=ENCODER"],
        r"\| best_variant \| [6-9]\d\.\d\d \| \+0\.00(?s:.*)\| cascade \| [6-9]\d",
    ),
    "simulated": (["--runs=1", "--largest=300"], r"(?s)Nothing is better.*\| 1 \|.*Error.*Loss"),
    "svamp_typed": ([], r"(?s)variant:TR, 63\.5%, against original: \+10\.5 .*Table 4: 0\.17.*0\.880 among"),
    "svamp_rewriter": (
        [],
        r"600 problems, from 59\.0% to 63\.8%: \+4\.8 \(\+1\.9 to \+7\.8\); 47 mended and 18 broken",
    ),
    "router": (["--problems=60", "--encoder=ENCODER"], r"counted apart: the same(?s:.*)word router"),
}


def test_every_benchmark_that_the_results_cite_is_run_here():
    """`faults` waits for minutes by design, `doors` and `speed` have own tests, and the rest need a real solver."""
    assert set(re.findall(r"-m benchmarks\.(\w+)", (ROOT / "docs" / "results.md").read_text())) == {
        *SMALL,
        "doors",
        "faults",
        "logprobs",
        "speed",
        "wordings",
    }


@pytest.mark.parametrize("name", ["faults", "logprobs", "wordings"])
def test_a_benchmark_that_is_not_run_here_can_be_imported(name):
    assert callable(importlib.import_module(f"benchmarks.{name}").main)


@pytest.mark.skipif(not SHARED_DATA.exists(), reason="needs ../shared/data")
@pytest.mark.parametrize("name", SMALL)
def test_a_benchmark_runs_when_small(name, encoder, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    arguments, expected = SMALL[name]
    monkeypatch.setattr(sys, "argv", [name, *(word.replace("ENCODER", str(encoder)) for word in arguments)])
    importlib.import_module(f"benchmarks.{name}").main()
    printed = capsys.readouterr().out
    assert re.search(expected, printed), printed


@pytest.mark.parametrize("part", ["selector", "rewriter"])
def test_the_speed_benchmark_trains_with_every_contender_and_divides_by_our_time(
    part, encoder, tmp_path, capsys, monkeypatch
):
    import torch

    from benchmarks import speed

    steps = []
    take_step = torch.optim.AdamW.step

    def counted_step(optimiser, closure=None):
        steps.append(optimiser)
        return take_step(optimiser, closure)

    def timed(name):
        steps.clear()
        problems = speed.load_problems("sample[:20]", "train")
        job = speed.Job(str(encoder), "google/flan-t5-small", problems, str(tmp_path))
        speed.CONTENDERS[part][name](job)()
        assert len(steps) == 2, name
        return next(times), 1

    monkeypatch.setattr(torch.optim.AdamW, "step", counted_step)
    times = iter([2, 5])
    speed.compare(part, timed)
    assert re.findall(r"(\S+) times ours", capsys.readouterr().out) == ["1.00", "2.50"]


def test_the_doors_benchmark_times_a_command_in_both_checkouts(monkeypatch, capsys):
    from benchmarks import doors

    monkeypatch.setattr(sys, "argv", ["doors", "--parts", "evaluate", "--problems=20", f"--release={ROOT}"])
    doors.main()
    row = r"`evaluate` on a log of 20 problems \| [\d.]+ m?s \| [\d.]+ m?s \| [\d.]+ \| \d+ \| \d+ \|"
    assert re.search(row, capsys.readouterr().out)
