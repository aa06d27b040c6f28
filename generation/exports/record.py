"""`parasolve.json`: what an export was trained on and measured with. The rest is plain transformers."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple

from configs.errors import UserError
from generation.llm.cache import digest
from generation.outputs import check_format, write_json
from generation.problems.problem import Problem
from generation.tasks.variants import read_variants

FORMAT = 2
RECORD_FILE = "parasolve.json"


class UsedProblems(NamedTuple):
    """The fingerprints of the problems that trained or chose something, so that results on them can be flagged."""

    fingerprints: frozenset[str] = frozenset()

    def count_among(self, problems: Iterable[Problem]) -> int:
        if not self.fingerprints:
            return 0
        return sum(one.is_among(self.fingerprints) or _in_format_1(one) in self.fingerprints for one in problems)


def _in_format_1(problem: Problem) -> str:
    """A problem's fingerprint as format 1 stored it. A hash cannot be migrated, so it is still looked for."""
    return digest(problem.text.casefold().split()).hex()[:12]


@dataclass
class ExportRecord:
    """Plain values only, for it also goes into checkpoints. It holds no address, path or key.

    A field that format 1 lacks has a default that means what format 1 did.
    """

    kind: str = "selector"
    base_model: str = ""
    head: str = "network"  # or "linear", for a quick selector, whose head is in a file of its own
    n: int = 5  # how many variants a selector picks, or how many examples a retriever finds
    counts: dict[str, int] = field(default_factory=dict)  # the n that each strategy was measured with
    ranking: list[str] = field(default_factory=lambda: read_variants("han").default_ranking)
    floor: float = 0.0  # a variant that scores lower is not picked
    policies: dict[str, Any] = field(default_factory=dict)  # what tuning chose for route and the cascades
    strategy: str | None = None  # the one that runs this export unless another is named; unset: its kind
    recommendation: str | None = None  # the strategy to use
    advice: str = ""
    solver: dict[str, Any] = field(default_factory=dict)
    paraphraser: dict[str, Any] = field(default_factory=dict)
    verifier: dict[str, Any] = field(default_factory=dict)  # empty where no judge checked the paraphrases
    task: str = "math"  # the kind of its problems
    prompt: dict[str, Any] = field(default_factory=dict)  # the user's own `system` and `user`
    variants: dict[str, Any] = field(default_factory=dict)  # their definitions; empty for Han's types
    grading: dict[str, Any] = field(default_factory=dict)
    columns: dict[str, str | None] = field(default_factory=dict)  # that the prompt uses, each with its default
    prompts: str = ""  # a hash of the built-in prompts
    replayed: bool = False  # it learned from recorded attempts, and never met a live solver
    data: dict[str, str] = field(default_factory=dict)
    finding: str = ""
    results: list[dict[str, Any]] = field(default_factory=list)
    trained_on: list[str] = field(default_factory=list)
    validated_on: list[str] = field(default_factory=list)

    @property
    def trained_problems(self) -> UsedProblems:
        return UsedProblems(frozenset(self.trained_on))

    @property
    def validation_problems(self) -> UsedProblems:
        return UsedProblems(frozenset(self.validated_on))

    def save(self, folder: Path) -> None:
        write_json(folder / RECORD_FILE, {"format": FORMAT, **asdict(self)}, keep_previous=False)

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "ExportRecord":
        usual, known = cls(), {one.name: stored[one.name] for one in fields(cls) if one.name in stored}
        for name, value in known.items():
            default = getattr(usual, name)
            kind = (
                (str, type(None)) if default is None else (int, float) if isinstance(default, float) else type(default)
            )
            if not isinstance(value, kind):
                raise UserError(
                    f"The export's record is damaged: {name} is {value!r:.40}. Export the checkpoint again."
                )
        return cls(**known)


def export_folder(source: str, kind: str) -> Path:
    """A folder, the out_dir that holds one, or a Hub id."""
    path = Path(source).expanduser()
    for folder in (path, path / "export"):
        if (folder / "config.json").is_file():
            return folder
    if path.exists() or source.count("/") != 1 or source.startswith((".", "/", "~")) or path.parent.is_dir():
        raise UserError(f"{kind}={source} is no export. Give the `export` folder of a training run, or a Hub id.")
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(source))
    except Exception as error:  # the Hub client's errors share no base class
        cause = str(error).strip().splitlines()[0][:200]
        raise UserError(f"{kind}={source} is no folder, and the Hub did not give it ({cause}).") from None


def read_record(folder: Path, kind: str) -> ExportRecord:
    """A model trained elsewhere has no record, and gets the defaults."""
    path = folder / RECORD_FILE
    if not path.exists():
        return ExportRecord(kind)
    try:
        stored = json.loads(path.read_text(encoding="utf-8"))
    except ValueError as error:
        raise UserError(f"{path} is damaged ({error}). Export the checkpoint again.") from None
    if not isinstance(stored, dict):
        raise UserError(f"{path} is damaged. Export the checkpoint again.")
    check_format(path, stored.get("format"), FORMAT)
    if stored.get("kind") != kind:
        raise UserError(f"{folder} holds a {stored.get('kind')}, not a {kind}.")
    return ExportRecord.from_stored(stored)


def public_name(source: str) -> str:
    """A Hub id or benchmark as it is; a local path by its last part."""

    def shorten(piece: str) -> str:
        path = Path(piece.partition("[")[0]).expanduser()
        return Path(piece).name if path.is_absolute() or path.exists() else piece

    return "+".join(map(shorten, source.split("+")))
