"""Turns attempts into `results.json`: figures, verdicts, and the finding in a sentence."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from configs.errors import UserError
from configs.schema import Config
from evaluation import statistics
from evaluation.experiment import Outcome
from evaluation.finding import state_finding
from evaluation.statistics import Difference, mean_of, problem_means
from generation.exports import prompts_hash
from generation.grading.grader import grader_version
from generation.llm.cache import digest

FORMAT = 1
# Beside the original, a selector must show that it beats choosing with no model at all.
RIVALS = {"selector": ("top_n", "random_n")}
Row = dict[str, Any]


def summarise(outcomes: Sequence[Outcome], config: Config, notes: Sequence[str] = ()) -> dict[str, Any]:
    pairs = [(one, other) for one in outcomes for other in outcomes if _is_compared(one, other)]
    differences = [statistics.paired_difference(problem_means(one.scores - other.scores)) for one, other in pairs]
    # The original's row against itself tests nothing, so it takes no part in the correction.
    tests = [index for index, (one, other) in enumerate(pairs) if one is not other]
    adjusted = dict(zip(tests, statistics.holm([differences[index].p_value for index in tests]), strict=True))
    rows, comparisons = [], []
    for index, ((one, other), difference) in enumerate(zip(pairs, differences, strict=True)):
        comparison = _comparison(one, other, difference, adjusted.get(index, 1.0), max(1, len(tests)))
        if str(other.name) == "original":
            rows.append(comparison | _figures(one))
        else:
            comparisons.append(comparison)
    return {
        "format": FORMAT,
        "finding": state_finding(rows, comparisons),
        "notes": list(notes),
        "rows": rows,
        "comparisons": comparisons,
        "hashes": {
            "prompts": prompts_hash(),
            "grader": grader_version(),
            "data": {one.benchmark: _data_hash(one) for one in outcomes if str(one.name) == "original"},
        },
        "settings": asdict(config),
    }


def attempt_rows(outcomes: Sequence[Outcome]) -> Iterator[Row]:
    for outcome in outcomes:
        for attempt in (attempt for runs in outcome.attempts for attempt in runs):
            problem = attempt.problem
            yield {
                "format": FORMAT,
                **_labels(outcome),
                "id": problem.id,
                "run": attempt.run,
                "problem": problem.text,
                "choices": list(problem.choices),
                "gold": list(problem.answers),
                "subject": problem.subject,
                "level": problem.level,
                **attempt.row(),
                "correct": attempt.correct,
                "leaked": attempt.leaked,
            }


def _is_compared(one: Outcome, other: Outcome) -> bool:
    if (one.solver, one.benchmark) != (other.solver, other.benchmark):
        return False
    is_rival = other.name.method in RIVALS.get(one.name.method, ()) and other.n == one.n
    is_examples_alone = other.name.method == "original" and one is not other
    same_examples = one.name.retriever == other.name.retriever
    return str(other.name) == "original" or (same_examples and (is_rival or is_examples_alone))


def _labels(outcome: Outcome) -> Row:
    return {"solver": outcome.solver, "benchmark": outcome.benchmark, "strategy": str(outcome.name)}


def _comparison(one: Outcome, other: Outcome, difference: Difference, adjusted_p: float, tests: int) -> Row:
    changes = one.scores - other.scores
    by_problem = problem_means(changes)
    leaked = (one.leaked + other.leaked).any(axis=1)
    verdict = statistics.verdict(difference, adjusted_p)
    is_open = verdict == "unclear" and one is not other and difference.problems > 0
    return {
        **_labels(one),
        "against": str(other.name),
        "problems": difference.problems,
        "delta": difference.delta,
        "ci95": [0.0, 0.0] if one is other else list(difference.ci95),
        "p_value": difference.p_value,
        "p_adjusted": adjusted_p,
        "verdict": verdict,
        "fixed": int((by_problem > 0).sum()),
        "broken": int((by_problem < 0).sum()),
        "delta_from_missing": mean_of(changes * (one.unanswered + other.unanswered > 0)) or 0.0,
        "delta_without_leaks": mean_of(changes[~leaked]),
        "leaked_problems": int(leaked.sum()),
        "problems_to_settle": statistics.problems_to_settle(difference, tests) if is_open else None,
    }


def _figures(outcome: Outcome) -> Row:
    attempts = [attempt for runs in outcome.attempts for attempt in runs]
    graded = [attempt for attempt in attempts if attempt.correct is not None]
    if not graded:
        raise UserError(f"{outcome.name} has no graded attempt on {outcome.benchmark}: {attempts[0].failure}.")
    runs = [mean for run in outcome.scores.T if (mean := mean_of(run[:, None])) is not None]
    return {
        "method": outcome.name.method,
        "n": outcome.n,
        "type": outcome.name.type,
        "accuracy": mean_of(outcome.scores),
        "run_accuracies": runs,
        "accuracy_sd": float(np.std(runs, ddof=1)) if len(runs) > 1 else None,
        "tokens_per_problem": sum(attempt.usage.tokens for attempt in graded) / len(graded),
        "dollars": sum(attempt.usage.dollars for attempt in attempts) / outcome.scores.shape[1],
        "attempts": len(attempts),
        "no_answer": sum(attempt.answer is None for attempt in graded),
        "cut_off": sum(attempt.cut_off for attempt in graded),
        "failed": len(attempts) - len(graded),
        "left_out": sum(len(attempt.plan.paraphrases) - len(attempt.shown) for attempt in attempts),
        "flags": outcome.flags,
        "by_subject": _breakdown(outcome, "subject"),
        "by_level": _breakdown(outcome, "level"),
    }


def _breakdown(outcome: Outcome, field: str) -> Row:
    groups: dict[str, list[int]] = {}
    for index, runs in enumerate(outcome.attempts):
        if group := getattr(runs[0].problem, field):
            groups.setdefault(group, []).append(index)
    means = {group: problem_means(outcome.scores[groups[group]]) for group in sorted(groups)}
    return {group: {"accuracy": float(m.mean()), "problems": len(m)} for group, m in means.items() if len(m)}


def _data_hash(outcome: Outcome) -> str:
    problems = (runs[0].problem for runs in outcome.attempts)
    return digest(sorted((one.text, one.choices, one.answers) for one in problems)).hex()[:16]
