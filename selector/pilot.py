"""Before the full spend: do paraphrase types matter to this solver, and what would selector.train cost?

It tries every type twice on `pilot_problems` of data.train. The full run reuses those replies.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from configs.command import run_command
from configs.schema import Config
from evaluation import type_effects
from evaluation.statistics import ALPHA, mean_of
from generation.labelling.labeller import WORDINGS, Labeller, shuffled
from generation.outputs import write_json
from generation.paraphrasing.types import CODES
from generation.problems.parts import load_parts
from generation.problems.problem import Problem
from generation.runtime import Runtime
from selector import train
from selector.rehearsal import rehearse
from selector.train import parts_needed

DEFAULTS = train.DEFAULTS
TRIALS = 2


def main(config: Config) -> None:
    parts = load_parts(config.data, parts_needed(config))
    sample = shuffled(parts.train, config.seed)[: config.pilot_problems]
    with Runtime(config) as runtime:
        runtime.paraphraser.writer.needed_next.append(runtime.solver)
        labeller = Labeller(runtime, runtime.solver)
        attempts = runtime.stages.map(
            "pilot", lambda job: labeller.attempt(*job), list(product(sample, WORDINGS, range(TRIALS)))
        )
    if config.dry_run:
        return
    scores = np.array([attempt.correct for attempt in attempts], dtype=float).reshape(len(sample), -1, TRIALS)
    findings = _findings(scores, sample)
    write_json(config.out_path / "pilot.json", findings)
    print(_in_words(findings), "\nThe full run, at most:", sep="\n")
    lengths = [reply.completion_tokens for attempt in attempts for reply in attempt.replies]
    with Runtime(replace(config, dry_run=True)) as rehearsal:
        rehearsal.models.measured_reply_tokens["solver"] = round(sum(lengths) / max(1, len(lengths)))
        rehearse(rehearsal, parts)


def _findings(scores: Any, sample: Sequence[Problem]) -> dict[str, Any]:
    """`scores` is problems by wordings by trials, with the original first."""
    first, second = scores[:, 1:, 0], scores[:, 1:, 1]
    subjects = [problem.subject or "" for problem in sample]
    p_values = {
        "types_differ": type_effects.types_differ(first, second),
        "varies_by_problem": type_effects.best_type_varies(first, second),
        "varies_by_subject": type_effects.varies_by_subject(first, second, subjects)
        if len(set(subjects)) > 1
        else None,
    }
    accuracy = {wording: mean_of(scores[:, index]) for index, wording in enumerate(WORDINGS)}
    return {"format": 1, "problems": len(sample), "accuracy": accuracy, "p_values": p_values}


def _in_words(findings: dict[str, Any]) -> str:
    p_values, accuracy = findings["p_values"], findings["accuracy"]
    tested = {name: p for name, p in p_values.items() if p is not None}
    found = {name for name, p in tested.items() if p <= ALPHA / len(tested)}
    questions = {
        "types_differ": "Do the types differ for this solver?",
        "varies_by_problem": "Does the best type vary by problem, beyond noise?",
        "varies_by_subject": "Does it vary by subject?",
    }
    if "varies_by_subject" in found:
        advice = "A selector has something to learn."
    elif "varies_by_problem" in found:
        advice = "A selector may help, unless the variation is only the luck of single paraphrases."
    elif found:
        advice = "A fixed list is likely to do as well as a selector: try top_n with evaluation.run."
    else:
        advice = "Nothing here supports training a selector. A larger pilot_problems could show a smaller effect."
    ranked = sorted((code for code in CODES if accuracy[code] is not None), key=lambda code: -accuracy[code])
    shown = ", ".join(f"{name} {accuracy[name] or 0:.0%}" for name in (WORDINGS[0], *ranked))
    answers = [
        f"{questions[name]} {'Yes' if name in found else 'No sign of it'} (p = {p:.2g})." for name, p in tested.items()
    ]
    return "\n".join([f"Accuracy on {findings['problems']} problems: {shown}.", *answers, advice])


if __name__ == "__main__":
    run_command(main, "selector.pilot")
