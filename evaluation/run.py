"""Compares strategies on data.test, and writes out_dir/results.json, attempts.jsonl and report.html.

A strategy is a name, with an optional type and n: top_n, top_n:3, top_n:1-5, same_type:SBS:2,
paraphrases_only:each. data.val, if set, ranks the fixed list.
"""

from collections.abc import Sequence
from dataclasses import replace

from configs.command import run_command
from configs.schema import Config
from evaluation.experiment import Outcome, run_experiment
from evaluation.presenting import SAMPLE_NOTE, present
from evaluation.results import RIVALS, summarise
from evaluation.tracking import tracked
from generation.exports import fingerprints, public_name
from generation.labelling.evidence import rank_types
from generation.labelling.labeller import Labeller
from generation.paraphrasing.types import CODES
from generation.problems.parts import load_part, report_overlap, source_of
from generation.problems.problem import Problem
from generation.runtime import Runtime
from generation.strategies.catalogue import USE_THE_FIXED_LIST, Catalogue
from generation.strategies.names import Name, read_names

DEFAULT_STRATEGIES = ("top_n", "repeat")


def strategy_names(config: Config) -> list[Name]:
    asked = config.strategies or [
        *DEFAULT_STRATEGIES,
        *(kind for kind in ("selector", "rewriter") if getattr(config, kind)),
    ]
    return list(dict.fromkeys(name for text in ["original", *asked] for name in read_names(text, config.retrievers)))


def with_rivals(names: Sequence[Name], catalogue: Catalogue) -> list[Name]:
    """A selector is always shown beside the fixed and the random list."""
    present_already = {name._replace(n=catalogue.count(name)) for name in names}
    rivals = [name._replace(method=method) for name in names for method in RIVALS.get(name.method, ())]
    return [*names, *(rival for rival in rivals if rival._replace(n=catalogue.count(rival)) not in present_already)]


def evaluate(config: Config, runtime: Runtime) -> tuple[list[Outcome], list[str]]:
    """Every strategy's attempts, and notes for the reader."""
    names = strategy_names(config)
    sources = config.benchmarks or [source_of(config.data, "test") or ""]
    benchmarks = {
        label: load_part(replace(config.data, test=source), "test")
        for label, source in zip(_labels(sources), sources, strict=True)
    }
    rank_on = _problems_to_rank_on(config, names, sources)
    for label, problems in benchmarks.items():
        report_overlap("data.val", rank_on, label, problems)
    notes = [SAMPLE_NOTE] if "sample" in sources else []
    outcomes: list[Outcome] = []
    roles = config.solvers or [config.solver]
    solvers = [runtime.models.get("solver", role) for role in roles]
    solvers[0].needed_next += solvers[1:]
    runtime.paraphraser.writer.needed_next += solvers
    for solver, solver_name in zip(solvers, _labels([role.model for role in roles]), strict=True):
        catalogue = Catalogue(runtime, solver, solver_name=solver_name)
        compared = with_rivals(names, catalogue)
        for name in compared:
            catalogue.strategy(name)  # a missing export is reported before any call
        runtime.stages.run(runtime.models.free_all_but(solver))
        if rank_on:
            each = len(CODES) * config.labels.trials
            evidence = runtime.stages.map("rank the types", Labeller(runtime, solver).every_type, rank_on, each)
            catalogue.ranking, catalogue.ranked_on = rank_types(evidence), fingerprints(rank_on)
        if any(name.method in USE_THE_FIXED_LIST and not name.type for name in compared):
            notes.append(_note_on_list(config, catalogue, len(rank_on)))
        for label, problems in benchmarks.items():
            outcomes += run_experiment(catalogue, compared, label, problems)
    return outcomes, notes


def _labels(sources: Sequence[str]) -> list[str]:
    """Short names, numbered where two would be the same."""
    names = [public_name(source) for source in sources]
    return [name if names.count(name) == 1 else f"{name} ({at + 1})" for at, name in enumerate(names)]


def _problems_to_rank_on(config: Config, names: Sequence[Name], sources: Sequence[str]) -> list[Problem]:
    needs_list = any(name.method in (*USE_THE_FIXED_LIST, "selector") and not name.type for name in names)
    if config.fixed_types or not needs_list:
        return []
    if config.data.val:
        return load_part(config.data, "val")
    # The sample's training part comes with its attempts, so it ranks for nothing.
    is_demonstration = list(sources) == ["sample"] and config.data.train == "sample" and not config.selector
    return load_part(config.data, "train") if is_demonstration else []


def _note_on_list(config: Config, catalogue: Catalogue, ranked_on: int) -> str:
    if ranked_on:
        origin = f"ranked on {ranked_on:,} problems"
    elif config.fixed_types:
        origin = "from fixed_types"
    else:
        origin = "from the selector's training" if config.selector else "Han et al.'s; set data.val to rank your own"
    codes = " ".join(catalogue.ranking[: catalogue.count(Name("top_n"))])
    return f"The fixed list for {catalogue.solver_name} is {codes} ({origin})."


def main(config: Config) -> None:
    with Runtime(config) as runtime:
        outcomes, notes = evaluate(config, runtime)
    if not config.dry_run:
        with tracked(config, "evaluate") as wandb_run:
            present(summarise(outcomes, config, notes), outcomes, config.out_path, wandb_run)


if __name__ == "__main__":
    run_command(main, "evaluation.run")
