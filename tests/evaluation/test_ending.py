"""What the terminal shows when a run ends."""

from pathlib import Path

from evaluation.finding import state_finding
from evaluation.goals import Objective
from evaluation.recommendation import recommend
from evaluation.results import Results, TrainingSummary
from evaluation.summarising import summarise
from evaluation.terminal import print_ending
from tests.support.measurements import measured, right_on
from tests.support.wandb_runs import offline_env

MOST_WORDS = 330  # that a quick run may print, on stdout and stderr together


def experiment(finalist, **objective):
    """Eight strategies, of which `variant:dear` is the most accurate."""
    right = {"original": 100, "best_variant": 138, "route": 140, "variant:dear": 170}
    right |= {f"variant:other{number}": 101 + number for number in range(4)}
    table = [
        measured(name, right_on(count, of=200), tokens=900 if name == "variant:dear" else 100)
        for name, count in right.items()
    ]
    finalists = [measurement.name for measurement in table if str(measurement.name) == finalist]
    chosen = recommend(finalists, table, Objective(**objective), "", {})
    chosen.command = "parasolve serve selector=run"
    rows, comparisons = summarise(table, set())
    results = Results(rows=rows, comparisons=comparisons, recommendations=[chosen], notes=["A note."] * 12)
    results.finding = state_finding(results)
    return results


def printed(results, capsys):
    """The strategies in the table, and the lines after it."""
    print_ending(results, Path("run/report.html"))
    table, conclusion = capsys.readouterr().out.strip().split("\n\n")
    return [line.split()[0] for line in table.splitlines()[2:]], conclusion.splitlines()


def test_it_shows_the_strategies_that_matter_and_five_lines(capsys):
    results = experiment("route")
    strategies, lines = printed(results, capsys)
    assert strategies == ["original", "best_variant", "route", "variant:dear"]
    assert lines == [
        "Use route, which asks once, in the way that the trained selector picks for the problem.",
        results.finding,
        "A request takes 100 tokens and a median of 0.00 s.",
        "Report: run/report.html",
        "Next: parasolve serve selector=run",
    ]


def test_it_names_the_variant_behind_best_variant(capsys):
    results = experiment("best_variant")
    results.rows[1].picks = {"TR": 1.0}
    _, lines = printed(results, capsys)
    assert lines[0].endswith("the one way that did best on the training problems. That is TR.")


def test_the_headline_is_about_the_recommended_strategy_even_where_another_scored_higher():
    finding = experiment("route").finding
    assert finding.startswith("route beats the original by +20.0 points")
    assert finding.endswith("It is not clearly better than best_variant.")


def test_a_headline_that_keeps_the_baseline_says_why_a_better_strategy_is_not_used():
    assert experiment(None, token_ratio=2).finding == (
        "The recommendation is still the original. variant:dear did better on the test set, but it is over your budget."
    )


def test_a_warning_is_the_only_caveat(capsys):
    results = experiment("route")
    results.warnings = ["The first.", "The second."]
    print_ending(results, Path("run/report.html"))
    output = capsys.readouterr().out
    assert output.startswith("Warning: The first. The report has 1 more.")
    assert "not clearly better" not in output


def test_strategies_that_the_user_named_are_all_shown(capsys):
    results = experiment("route")
    results.settings = {"strategies": ["variant:each"]}
    strategies, _ = printed(results, capsys)
    assert len(strategies) == 8


def test_a_training_run_first_says_what_was_trained(capsys):
    results = experiment("route")
    results.training = TrainingSummary("selector", "org/encoder", {}, 1200, "val/loss", {})
    print_ending(results, Path("run/report.html"))
    first_line = capsys.readouterr().out.strip().splitlines()[0]
    assert first_line == "The selector was trained on 1,200 problems, starting from org/encoder."


def test_a_quick_run_on_three_prompts_prints_few_words(project, encoder):
    """So few problems are cross-fitted and warned of, which is the wordiest way for a sound run to go."""
    project.add("train", 30)
    variants = 'variants={plain: {}, think: {user: "Think first. {prompt}"}, brief: {user: "Be brief. {prompt}"}}'
    settings = ["config=quick", f"model.name={encoder}", "runs=1", "labels.trials=1"]
    settings += ["prompt.user=Add them up. Problem: {problem}", variants]
    done = project.shell("selector.train", *settings, env=offline_env(project.folder))
    assert done.returncode == 0, done.stderr
    printed = done.stderr + done.stdout
    assert "cross-fitted" in printed
    assert "Next: parasolve serve" in printed
    assert len(printed.split()) <= MOST_WORDS, printed


def test_an_unclear_gain_whose_interval_leaves_out_zero_is_explained():
    right = {"original": 100, "variant:near": 106} | {f"variant:other{number}": 100 for number in range(6)}
    rows, _ = summarise([measured(name, right_on(count, of=200)) for name, count in right.items()], set())
    near = next(row for row in rows if row.strategy == "variant:near")
    assert (near.verdict, near.ci95[0] > 0) == ("unclear", True)
    finding = state_finding(Results(rows=rows, comparisons=[]))
    assert finding.endswith("200 problems), which could be chance, since several strategies were compared.")
