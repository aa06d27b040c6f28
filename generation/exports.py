"""`parasolve.json`: what an export was trained on and measured with. The rest is plain transformers."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from configs.errors import UserError
from configs.roles import Role
from generation.llm.cache import digest
from generation.outputs import check_format, write_json
from generation.paraphrasing.prompts import judge_prompt, paraphrase_prompt
from generation.paraphrasing.types import PAPER_RANKING, TYPES
from generation.problems.problem import Problem
from generation.strategies import prompts

FORMAT = 1
RECORD_FILE = "parasolve.json"


@dataclass
class Record:
    """Plain values only, for it also goes into checkpoints. It holds no address, path or key."""

    kind: str = "selector"
    base_model: str = ""
    n: int = 5
    ranking: list[str] = field(default_factory=lambda: list(PAPER_RANKING))
    floor: float = 0.0  # a type that scores lower is not picked
    recommendation: str | None = None  # the strategy to use: selector, top_n or original
    advice: str = ""
    solver: dict[str, Any] = field(default_factory=dict)
    paraphraser: dict[str, Any] = field(default_factory=dict)
    verifier: dict[str, Any] = field(default_factory=dict)  # empty where no judge was used
    task: str = "math"
    prompts: str = ""
    data: dict[str, str] = field(default_factory=dict)
    finding: str = ""
    results: list[dict[str, Any]] = field(default_factory=list)
    trained_on: list[str] = field(default_factory=list)  # fingerprints, to flag results on these problems
    validated_on: list[str] = field(default_factory=list)

    def save(self, folder: Path) -> None:
        write_json(folder / RECORD_FILE, {"format": FORMAT, **asdict(self)}, keep_previous=False)

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "Record":
        return cls(**{known.name: stored[known.name] for known in fields(cls) if known.name in stored})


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


def read_record(folder: Path, kind: str) -> Record:
    """A model trained elsewhere has no record, and gets the defaults."""
    path = folder / RECORD_FILE
    if not path.exists():
        return Record(kind)
    try:
        stored = json.loads(path.read_text(encoding="utf-8"))
    except ValueError as error:
        raise UserError(f"{path} is damaged ({error}). Export the checkpoint again.") from None
    check_format(path, stored.get("format"), FORMAT)
    if stored.get("kind") != kind:
        raise UserError(f"{folder} holds a {stored.get('kind')}, not a {kind}.")
    return Record.from_stored(stored)


def public_name(source: str) -> str:
    """A Hub id or benchmark as it is; a local path by its last part."""

    def shorten(piece: str) -> str:
        path = Path(piece.partition("[")[0]).expanduser()
        return Path(piece).name if path.is_absolute() or path.exists() else piece

    return "+".join(map(shorten, source.split("+")))


def describe_role(role: Role) -> dict[str, Any]:
    sampling = {"temperature": role.temperature, "max_tokens": role.max_tokens}
    own_server = {"own_server": True} if role.base_url else {}
    return {"backend": role.backend, "model": public_name(role.model), **sampling, **own_server}


def fingerprints(problems: Iterable[Problem]) -> list[str]:
    return [digest(problem.text.casefold().split()).hex()[:12] for problem in problems]


def prompts_hash() -> str:
    asked = [(paraphrase_prompt("", kind, []), judge_prompt("", "", kind)) for kind in TYPES.values()]
    return digest(asked, prompts.INSTRUCTIONS, prompts.HEADINGS, prompts.SAME_THING).hex()[:16]
