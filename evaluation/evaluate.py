"""The work of evaluation.run: ranks the variants where that is needed, and tests each solver on each benchmark."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from configs.errors import UserError
from configs.schema import Config
from evaluation.card import record_results, write_card
from evaluation.experiment import SAMPLE_NOTE, Experiment, say_what_a_test_can_detect, strategies_to_test
from evaluation.results import Results
from evaluation.terminal import present
from evaluation.tracking import tracked
from evaluation.variant_effects import variant_effects
from generation.exports.adopting import with_export_task
from generation.exports.describing import describe_run
from generation.exports.record import UsedProblems, export_folder, public_name, read_record
from generation.labelling.evidence import rank_variants
from generation.labelling.labeller import Labeller
from generation.planning import to_run
from generation.problems.loading import load_part, reading_once, source_of
from generation.problems.parts import Splits, load_parts, report_overlap
from generation.problems.problem import Problem
from generation.runtime import Runtime
from generation.strategies.catalogue import Catalogue, Ranking
from generation.strategies.names import Name
from generation.strategies.responder import LiveResponder


def evaluate(config: Config) -> None:
    config = with_export_task(config)
    kind = _export_to_refresh(config) if config.refresh else None
    with Runtime(config) as runtime, Experiment(config, runtime.stages) as experiment:
        catalogue = run_experiment(config, runtime, experiment)
        runtime.stages.run(runtime.models.free_all_but())
        if config.dry_run:
            return
        results = experiment.results()
        if kind:
            _refresh(config, kind, catalogue, results)
        with tracked(config, "evaluate") as wandb_run:
            present(results, experiment.attempt_rows(), config.out_path, wandb_run)


def run_experiment(config: Config, runtime: Runtime, experiment: Experiment) -> Catalogue:
    """Runs every strategy for every solver and benchmark, and gives the last solver's catalogue."""
    with reading_once():
        parts = runtime.accept_parts(_parts(config))
        tests = {"held-out problems": parts.test} if parts.test else _benchmarks(config)
        benchmarks, validation = {label: runtime.accept(one, label) for label, one in tests.items()}, parts.val
    kind = next(iter(benchmarks.values()))[0].kind
    roles = config.solvers or [config.solver]
    labels = _labels([role.model for role in roles]) if config.solvers else [""]
    catalogues = [runtime.catalogue(role, label) for role, label in zip(roles, labels, strict=True)]
    names = strategies_to_test(config, catalogues[0], _usual_strategies(catalogues[0]), kind)
    rank_on = _problems_to_rank_on(config, runtime, catalogues[0], names, parts, benchmarks)
    for label, problems in benchmarks.items():
        report_overlap("data.val", validation, label, problems)
        say_what_a_test_can_detect(problems, 1 if catalogues[0].is_replay else config.runs, "")
    experiment.notes += [SAMPLE_NOTE] * ("sample" in benchmarks)
    groups = [to_run(runtime, one, names, alternating=bool(rank_on)) for one in catalogues]
    runtime.models.expect(*chain.from_iterable(groups))
    for catalogue in catalogues:
        if isinstance(catalogue.responder, LiveResponder):
            runtime.stages.run(runtime.models.free_all_but(*catalogue.responder.models.values()))
        variants = catalogue.task.variants
        evidence = Labeller(runtime.stages, catalogue.trials, variants).try_all(
            "rank the variants", rank_on, variants.names
        )
        if evidence:
            used = UsedProblems(frozenset(problem.fingerprint for problem in rank_on))
            catalogue.ranking = Ranking(rank_variants(evidence), f"ranked on {len(rank_on):,} problems", used)
        experiment.variants = experiment.variants or variant_effects(variants, evidence)
        if any(name.uses_ranking for name in names):
            experiment.notes.append(catalogue.describe_ranking())
        for label, problems in benchmarks.items():
            experiment.run(catalogue, names, label, problems, validation)
    return catalogues[-1]


def _parts(config: Config) -> Splits:
    """Splits data.train as training would, where the test comes out of it or a log makes that free."""
    data = config.data
    lacks_test = not config.benchmarks and not data.test
    if data.train != "sample" and (lacks_test or data.attempts):
        return load_parts(data, ["val", "test"] if lacks_test else ["val"])
    return Splits([], load_part(data, "val", need_gold=data.attempts is None) if data.val else [], [])


def _benchmarks(config: Config) -> dict[str, list[Problem]]:
    sources = config.benchmarks or [source_of(config.data, "test") or ""]
    return {
        label: load_part(replace(config.data, test=source), "test", need_gold=config.data.attempts is None)
        for label, source in zip(_labels(sources), sources, strict=True)
    }


def _labels(sources: Sequence[str]) -> list[str]:
    """Short names, numbered where two would be the same."""
    names = [public_name(source) for source in sources]
    return [name if names.count(name) == 1 else f"{name} ({at + 1})" for at, name in enumerate(names)]


def _usual_strategies(catalogue: Catalogue) -> list[Name]:
    """What is compared, beside the candidates for the recommendation, unless `strategies` is set."""
    has_selector = catalogue.trained.has("selector")
    if catalogue.shares_prompts:
        usual = [Name("top_n"), Name("repeat"), *[Name("selector")] * has_selector]
    elif len(catalogue.task.variants) > 1:
        usual = [*catalogue.names(["variant:each"]), *[Name("route")] * has_selector]
    else:
        usual = []
    return [*usual, *[Name("rewriter")] * (catalogue.trained.has("rewriter") and not catalogue.is_replay)]


def _problems_to_rank_on(
    config: Config,
    runtime: Runtime,
    catalogue: Catalogue,
    names: Sequence[Name],
    parts: Splits,
    benchmarks: dict[str, list[Problem]],
) -> list[Problem]:
    """There are none where fixed_types, or else the selector's training, has settled the ranking."""
    if config.fixed_types or not any(name.uses_ranking for name in names):
        return []
    if catalogue.is_replay:
        # Ranking on the test flatters the best variant, and every result that it touches is flagged.
        return [] if config.selector else parts.train or parts.val or next(iter(benchmarks.values()))
    if config.selector:
        return parts.val if config.data.val else []
    # The sample's training part comes with its attempts, so it ranks for nothing.
    is_demonstration = list(benchmarks) == ["sample"] and config.data.train == "sample"
    has_no_order = config.data.train != "sample" and not catalogue.task.variants.has_ranks
    if not parts.val and (is_demonstration or has_no_order):
        return runtime.accept(load_part(config.data, "train"), "data.train")
    return parts.val


def _export_to_refresh(config: Config) -> str:
    kind = next((kind for kind in ("selector", "rewriter") if getattr(config, kind)), None)
    if kind is None or len(config.solvers) > 1 or len(config.benchmarks) > 1:
        raise UserError("refresh=true needs selector= or rewriter=, and one solver and one set of test problems.")
    if "snapshots" in export_folder(getattr(config, kind), kind).parts:
        raise UserError(
            "refresh=true changes a folder, not a Hub repository. Download the export, and name that folder."
        )
    return kind


def _refresh(config: Config, kind: str, catalogue: Catalogue, results: Results) -> None:
    """Writes into the export what was measured now, so that it serves that."""
    folder = export_folder(getattr(config, kind), kind)
    record = read_record(folder, kind)
    if kind == "selector":
        record.policies["fixed_cascade"] = catalogue.ranking.cascade.to_stored()
        record.ranking, record.counts, record.n = (
            list(catalogue.ranking.order),
            dict(catalogue.all_counts()),
            catalogue.picks,
        )
    if not catalogue.is_replay:
        describe_run(record, config, catalogue.task, list(record.columns))
    record.data["test"] = f"{results.rows[0].benchmark}, {results.rows[0].problems:,} problems"
    record_results(record, results)
    write_card(folder, record)
