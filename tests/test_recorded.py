"""data.attempts, and the recommendation, on made-up logs."""

import csv
import json
import random

import pytest

from configs.errors import UserError
from parasolve import Parasolve
from tests.test_evaluation import evaluate

BY_TOPIC = {"farm": "short", "shop": "long", "space": "code"}
TOKENS = {"short": 100, "long": 400, "code": 200}


def record(project, problems, chance, variants=TOKENS, samples=1):
    """Writes a long log in which `chance(problem, variant)` is the chance of a right answer."""
    luck, rows = random.Random(0), []
    for problem in problems:
        for variant, tokens in variants.items():
            for _ in range(samples):
                right = luck.random() < chance(problem, variant)
                prediction = problem.answers[0] if right else luck.randrange(50)
                rows.append(
                    {
                        "id": problem.id,
                        "variant": variant,
                        "prediction": prediction,
                        "correct": int(right),
                        "prompt_tokens": tokens,
                        "completion_tokens": 0,
                    }
                )
    use(project, rows)
    return rows


def use(project, rows, name="log.csv"):
    with (project.folder / name).open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    project.settings.append(f"data.attempts={project.folder / name}")


def by_topic(problem, variant):
    return 0.95 if BY_TOPIC[problem.subject] == variant else 0.1


def test_training_on_a_log_calls_nothing_and_its_export_is_served_once_the_variants_are_defined(
    project, encoder, capsys, caplog
):
    problems = project.add("train", 300)
    record(project, problems[:290], by_topic)
    project.run("selector.train", f"model.name={encoder}", "optim.lr=5e-3", "trainer.max_epochs=5")
    assert not project.server.calls
    assert "have no recorded attempts, and are left out" in caplog.text
    results = json.loads((project.out / "results.json").read_text())
    rows = {row["strategy"]: row for row in results["rows"]}
    assert (results["replayed"], {row["against"] for row in rows.values()}) == (True, {"best_variant"})
    assert rows["route"]["verdict"] == "better"
    assert rows["route"]["accuracy"] > 0.75
    assert results["recommendations"][0]["strategy"] == "route"
    assert "replay of recorded attempts" in capsys.readouterr().out
    assert "nearly the same, or in a group" in (project.out / "report.html").read_text(), "the texts share a template"
    live = [one for one in project.settings if not one.startswith("data.")] + [f"selector={project.out}"]
    with Parasolve(*live) as api, pytest.raises(UserError, match="variants=FILE"):
        api.solve(problems[0].text)
    with Parasolve(*live, "variants={short: {user: 'S {problem}'}, long: {}, code: {}}") as api:
        assert api.solve(problems[0].text).variants == ["short"]
    assert project.server.bodies[-1]["messages"] == [{"role": "user", "content": f"S {problems[0].text}"}]

    second = [f"selector={project.out}", f"other_selector={project.out}", f"out_dir={project.folder / 'two'}"]
    project.run("evaluation.run", *second, "strategies=[route]")
    [compared] = json.loads((project.folder / "two" / "results.json").read_text())["comparisons"]
    assert (compared["strategy"], compared["against"], compared["delta"]) == ("route", "other_route", 0)
    project.run("evaluation.run", second[0], second[2], "strategies=[variant:long]", "refresh=true")
    assert json.loads((project.out / "export" / "parasolve.json").read_text())["recommendation"] == "best_variant"


def test_a_recorded_verdict_is_trusted_and_repeated_rows_are_samples_in_order(project):
    [problem] = project.add("test", 1)
    answers = ["1", "2", "2", "3", "3", "1"]
    use(
        project,
        [{"id": problem.id, "variant": "Original", "prediction": one, "correct": int(one == "2")} for one in answers],
    )
    rows = evaluate(project, "strategies=[self_consistency:3]")[1]
    assert rows["self_consistency:3"]["run_accuracies"] == [1, 0], "it has samples for two runs, not three"
    assert rows["original"]["run_accuracies"] == [0, 1]


def test_a_logs_names_are_matched_to_the_settings_variants(project, caplog):
    record(project, project.add("test", 3), by_topic)
    rows = evaluate(project, "variants={Short: {}, LONG: {user: 'L {problem}'}, new: {}}", "strategies=[variant:each]")[
        1
    ]
    assert list(rows) == ["best_variant", "variant:Short", "variant:LONG"]
    assert "do not define code" in caplog.text


@pytest.mark.parametrize(
    ("strategy", "reason"),
    [
        ("top_n:2", "does not hold"),
        ("repeat", "does not hold"),
        ("self_consistency", "no variant named original"),
        ("fixed_cascade", "only verdicts"),
    ],
)
def test_a_strategy_that_the_log_cannot_answer_is_refused(project, strategy, reason):
    use(project, [{"id": one.id, "a": 1, "b": 0} for one in project.add("test", 3)])
    with pytest.raises(UserError, match=reason):
        project.run("evaluation.run", f"strategies=[{strategy}]")


def recommended(project, *settings):
    return evaluate(project, *settings)[0]["recommendations"][0]


def test_the_cheapest_strategy_that_is_not_clearly_worse_is_recommended_within_the_budget(project):
    chances = {"original": 0.5, "thrifty": 0.7, "lavish": 0.95, "spendthrift": 0.95}
    tokens = {"original": 100, "thrifty": 150, "lavish": 400, "spendthrift": 900}
    record(project, project.add("val", 200) + project.add("test", 300), lambda _, variant: chances[variant], tokens)
    project.settings.append("strategies=[variant:each]")
    chosen = recommended(project, "solver.input_price=10")
    assert (chosen["strategy"], chosen["token_ratio"], chosen["dollars_per_problem"]) == (
        "variant:lavish",
        4,
        pytest.approx(0.004),
    )
    assert chosen["ci95"][0] < 0.45 < chosen["ci95"][1]
    assert all(fact in chosen["advice"] for fact in ("400 tokens", "$0.004", "200 validation problems"))
    assert f"recommendation={project.out / 'recommendation'} strategy=recommended" in chosen["command"]
    assert recommended(project, "budget.token_ratio=2")["strategy"] == "variant:thrifty"
    assert recommended(project, "budget.token_ratio=1.2")["strategy"] == "original"
    halves = recommended(project, "data.val=null")
    assert (halves["strategy"], halves["problems"]) == ("variant:lavish", 150)
    assert evaluate(project, "recommend=false")[0]["recommendations"] == []


def test_a_winner_on_validation_that_the_test_does_not_confirm_is_not_recommended(project):
    def chance(problem, variant):
        return 0.9 if variant == "lucky" and problem.id.startswith("val") else 0.5

    record(project, project.add("val", 60) + project.add("test", 100), chance, {"original": 9, "lucky": 9, "other": 9})
    chosen = recommended(project, "strategies=[variant:each]")
    assert (chosen["strategy"], "variant:lucky" in chosen["finalists"]) == ("original", True)
    assert "does not confirm" in chosen["advice"]
