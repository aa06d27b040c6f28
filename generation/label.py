"""Has the solver try each paraphrase of data.train, and writes out_dir/labels.jsonl."""

from collections.abc import Sequence
from pathlib import Path

from configs.command import run_command
from configs.schema import Config
from generation.labelling.evidence import Evidence
from generation.labelling.files import read_labels, save_labels
from generation.labelling.labeller import gather_evidence
from generation.problems.parts import load_parts
from generation.problems.problem import Problem
from generation.runtime import Runtime


def label(runtime: Runtime, problems: Sequence[Problem]) -> list[Evidence]:
    """Takes the evidence from data.labels if that is set, and from the solver if not."""
    config = runtime.config
    if config.data.labels:
        evidence = read_labels(Path(config.data.labels).expanduser(), problems)
    else:
        evidence = gather_evidence(runtime, problems)
    if not config.dry_run:
        save_labels(runtime.out_dir / "labels.jsonl", evidence, config)
    return evidence


def main(config: Config) -> None:
    problems = load_parts(config.data, ["test"] if config.data.test else []).train
    with Runtime(config) as runtime:
        label(runtime, problems)


if __name__ == "__main__":
    run_command(main, "generation.label")
