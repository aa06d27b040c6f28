"""Has the solver try each variant on data.train, and writes out_dir/labels.jsonl."""

from collections.abc import Sequence
from pathlib import Path

from configs.command import run_command
from configs.errors import UserError
from configs.schema import Config
from generation.labelling.evidence import Evidence
from generation.labelling.files import read_labels, save_labels
from generation.labelling.labeller import Labeller, affordable, shuffled
from generation.paraphrasing.stage import Entry, paraphrase_all, save_paraphrases
from generation.planning import to_label
from generation.problems.parts import load_parts, never_held_out
from generation.problems.problem import Problem
from generation.runtime import Runtime
from generation.strategies.catalogue import Catalogue
from generation.strategies.responder import LiveResponder
from generation.tasks.variants import ORIGINAL

KEYS = ["data.train", "data.attempts", "out_dir", "variants", "prompt", "grader", "labels", "dry_run", "solver"]


def label(runtime: Runtime, problems: Sequence[Problem], spare: Sequence[Problem] = ()) -> list[Evidence]:
    """Takes the evidence from data.labels if that is set, and from the solver or its recorded attempts if not.

    Under labels.max_calls, those of the problems that are `spare` are the last to be paid for.
    """
    config, catalogue = runtime.config, runtime.catalogue(selector=None)
    runtime.models.expect(*to_label(runtime))
    if config.data.labels:
        evidence = read_labels(Path(config.data.labels).expanduser(), problems, runtime.task.variants)
    else:
        evidence = _gather(runtime, catalogue, runtime.accept(problems, "data.train"), set(spare))
    save_labels(runtime.out, evidence, config.labels.scheme, catalogue.picks)
    return evidence


def _gather(runtime: Runtime, catalogue: Catalogue, problems: Sequence[Problem], spare: set[Problem]) -> list[Evidence]:
    settings, variants, seed = runtime.config.labels, runtime.task.variants, runtime.config.seed
    labeller = Labeller(runtime.stages, catalogue.trials, variants)
    names = labeller.with_original if catalogue.baseline.method == ORIGINAL else variants.names
    if settings.scheme == "improved" and ORIGINAL not in names:
        raise UserError(
            "labels.scheme=improved compares with the original, and data.attempts has no variant of that name."
        )
    is_live = isinstance(catalogue.responder, LiveResponder)
    rewords = is_live and any(variant.rewrite for variant in variants.values())
    in_turn = [
        one
        for is_spare in (False, True)
        for one in shuffled([one for one in problems if (one in spare) == is_spare], seed)
    ]
    if settings.scheme == "advantage" and (is_live or settings.max_calls):
        found = {one.problem: one for one in labeller.try_as_needed(in_turn, settings.max_calls)}
        evidence = [found[problem] for problem in problems if problem in found]
        if rewords:  # each was written only when the solver was about to try it
            _save(runtime, [(one, made) for one in problems for made in runtime.paraphraser.made_for(one)])
    else:
        count = affordable(settings.max_calls, len(problems), len(names) * catalogue.trials.count)
        problems = in_turn[:count] if count < len(problems) else problems
        if rewords:
            _save(runtime, paraphrase_all(runtime.stages, catalogue.paraphraser(), problems))
        if isinstance(catalogue.responder, LiveResponder):
            runtime.stages.run(runtime.models.free_all_but(*catalogue.responder.models.values()))
        evidence = labeller.try_all("label", problems, names)
    if not any(one.trials for one in evidence):
        raise UserError(
            "No attempt on data.train was graded, so there is nothing to label. The warnings above say why."
        )
    return evidence


def _save(runtime: Runtime, entries: Sequence[Entry]) -> None:
    save_paraphrases(runtime.out, entries)
    if all(paraphrase.fault for _, paraphrase in entries):
        raise UserError("No paraphrase passed its checks; see paraphrases.jsonl. Try a stronger paraphraser.model.")


def main(config: Config) -> None:
    problems = load_parts(config.data, ["test"] if config.data.test else []).train
    # Training will hold some problems out, so a budget goes first to those that it will use.
    spare = set(problems) - set(never_held_out(problems, config.data))
    with Runtime(config) as runtime:
        label(runtime, problems, list(spare))


if __name__ == "__main__":
    run_command(main, "generation.label")
