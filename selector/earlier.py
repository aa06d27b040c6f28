"""Finds the earlier export, if any, that model.name gives a selector to start from."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from transformers import AutoConfig

from generation.exports.record import ExportRecord, export_folder, read_record
from generation.llm.local.pretrained import load_pretrained

PROBLEM_TYPE = "multi_label_classification"  # in the config.json of every selector


class Earlier(NamedTuple):
    """A selector that was trained before."""

    folder: Path
    record: ExportRecord
    variants: list[str]

    def columns_of(self, variants: Sequence[str]) -> dict[int, int]:
        """For each of the variants that it knows, where it stands among its own outputs."""
        return {at: self.variants.index(name) for at, name in enumerate(variants) if name in self.variants}


def model_source(name: str) -> str:
    """The name as it is, unless it is the out_dir of a run, which stands for the export in it."""
    export = Path(name).expanduser() / "export"
    return str(export) if (export / "config.json").is_file() else name


def earlier_selector(name: str) -> Earlier | None:
    """None for a plain encoder."""
    config = load_pretrained(AutoConfig, name)
    if getattr(config, "problem_type", None) != PROBLEM_TYPE:
        return None
    folder = export_folder(name, "selector")
    return Earlier(folder, read_record(folder, "selector"), [config.id2label[at] for at in sorted(config.id2label)])
