"""Turns the name of a file, a benchmark or a Hub data set into rows."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from configs.errors import UserError
from generation.problems import tables
from generation.problems.layouts import Layout
from generation.problems.rows import Row, canonical

Part = Literal["train", "val", "test"]


@dataclass(frozen=True)
class HubSet:
    """With no `splits`, the split is the one that fits the part."""

    repo: str
    configs: tuple[str | None, ...] = (None,)
    splits: tuple[str, ...] = ()
    test_has_gold: bool = True


_MATH_SUBJECTS = (
    *("algebra", "counting_and_probability", "geometry", "intermediate_algebra"),
    *("number_theory", "prealgebra", "precalculus"),
)
BENCHMARKS = {
    "math": HubSet("EleutherAI/hendrycks_math", _MATH_SUBJECTS, ("train",)),
    "math500": HubSet("HuggingFaceH4/MATH-500", splits=("test",)),
    "svamp": HubSet("ChilleD/SVAMP", splits=("train", "test")),
    "aime2024": HubSet("HuggingFaceH4/aime_2024", splits=("train",)),
    "csqa": HubSet("tau/commonsense_qa", test_has_gold=False),
    "siqa": HubSet("lighteval/siqa", test_has_gold=False),
    "webqsp": HubSet("rmanluo/RoG-webqsp"),
    "cwq": HubSet("rmanluo/RoG-cwq"),
}
_SPELLINGS = {
    "aime": "aime2024",
    "aime24": "aime2024",
    "commonsenseqa": "csqa",
    "socialiqa": "siqa",
    "webquestionssp": "webqsp",
    "complexwebquestions": "cwq",
}
HUGE_CELL_BYTES = 50_000
_SPLITS = {"train": ("train",), "val": ("validation", "val", "valid", "dev"), "test": ("test",)}
_SAMPLE = Path(__file__).parents[1] / "sample"
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def source_rows(source: str, part: Part, layout: Layout) -> list[Row]:
    name, *selectors = source.split(":")
    key = _SPELLINGS.get(canonical(name), canonical(name))
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (Path.expanduser raises on an unknown user)
    if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
        return _file_rows(path, layout)
    if key == "sample" and not selectors:
        return _file_rows(_SAMPLE / f"{part}.jsonl", layout)
    if key in BENCHMARKS or _is_hub_id(name, selectors):
        if len(selectors) > 2:
            raise UserError(f"{source}: write it as org/name:split or org/name:config:split.")
        hub = BENCHMARKS.get(key, HubSet(name))
        configs = tuple(selectors[:-1]) or hub.configs
        splits = tuple(filter(None, selectors[-1:])) or hub.splits
        fitting = _SPLITS["val" if part == "test" and not hub.test_has_gold else part]
        return [row for config in configs for row in _hub_rows(hub.repo, config, splits, fitting, layout)]
    if re.fullmatch(r"[\w -]*", name) and not os.path.isdir(source):  # noqa: PTH112
        raise UserError(
            f"{source!r}: no such file or benchmark. Give a file, a Hub id (org/name), "
            f"or one of: sample, {', '.join(BENCHMARKS)}."
        )
    return _file_rows(path, layout)


def _is_hub_id(name: str, selectors: list[str]) -> bool:
    """data/train.jsnl looks like a Hub id, but is a mistyped path and should not wait on the network."""
    if not _HUB_ID.fullmatch(name) or len(name) > 200:
        return False
    return bool(selectors) or not (re.search(r"\.[A-Za-z]+$", name) or Path(name).parent.is_dir())


def _file_rows(path: Path, layout: Layout) -> list[Row]:
    if path.suffix.lower() == ".release":  # ComplexQuestions: no header and no quoting
        columns = ("question", "answers")
        return [
            Row(f"{path}, line {number}", dict(zip(columns, line.split("\t", 1), strict=False)))
            for number, line in enumerate(tables.read_text(path).split("\n"), 1)
            if line.strip()
        ]
    try:
        rows = tables.read_rows(path, layout.header_names())
    except tables.NoHeader as error:
        raise UserError(f"{error} Or give your own names: data.columns.problem=NAME.") from None
    side = path.with_name(f"{path.stem}-labels.lst")
    if rows and rows[0].column("answerA") and side.is_file():  # SocialIQA
        labels = tables.read_text(side).split()
        if len(labels) != len(rows):
            raise UserError(f"{side} has {len(labels)} labels for {len(rows)} rows in {path}. Give one a row.")
        return [Row(row.where, {**row.cells, "label": x}) for row, x in zip(rows, labels, strict=True)]
    return rows


def _hub_rows(
    repo: str, config: str | None, splits: tuple[str, ...], fitting: tuple[str, ...], layout: Layout
) -> list[Row]:
    import datasets

    name = f"{repo}:{config}" if config else repo
    try:
        found = datasets.load_dataset(repo, config)
    except Exception as error:  # the network, the Hub, the cache and Arrow each have their own
        raise UserError(
            f"Could not load {name} from the Hugging Face Hub: {' '.join(str(error).split())[:400]}\n"
            "Check the id (org/name:config:split), the network and, for a gated set, `hf auth login`; "
            "or give the path of a file."
        ) from None
    if not splits:
        splits = (next((split for split in fitting if split in found), fitting[0]),)
    if missing := [split for split in splits if split not in found]:
        raise UserError(f"{name} has no split {missing[0]!r}. Write {name}:SPLIT with one of: {', '.join(found)}.")
    return [row for split in splits for row in _split_rows(f"{name}:{split}", found[split], layout)]


def _split_rows(name: str, split: Any, layout: Layout) -> list[Row]:
    if len(split) > tables.MAX_ROWS:
        raise UserError(f"{name} is over the limit of {tables.MAX_ROWS:,} rows. Save a part of it as a file.")
    # Huge columns stay on disk: the knowledge graphs beside WebQSP and CWQ run to gigabytes.
    wanted = {canonical(name) for names in layout.names.values() for name in names}
    table = split.with_format("arrow")[:]
    limit = HUGE_CELL_BYTES * len(split)
    table = table.select([c for c in table.column_names if canonical(c) in wanted or table[c].nbytes <= limit])
    rows = list(tables.arrow_rows(name, table))
    for row in rows:
        for column, feature in split.features.items():
            if hasattr(feature, "int2str") and (index := row.cells[column]) is not None:
                row.cells[column] = feature.int2str(index) if index >= 0 else None
    return rows
