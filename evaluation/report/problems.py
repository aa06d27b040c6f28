"""Packs attempts for the browser: a small index, and a blob a problem that is opened only when shown."""

import base64
import json
import zlib
from collections.abc import Iterable
from typing import Any

from evaluation.report.maths import Tree, split, to_mathml

Attempt = dict[str, Any]
ByStrategy = dict[str, list[Attempt]]


def pack_attempts(attempts: Iterable[Attempt]) -> tuple[str, list[str]]:
    """The index, which is enough to filter and search, and the blobs it refers to by position."""
    sections: dict[tuple[str, str], dict[str, ByStrategy]] = {}
    for attempt in attempts:
        problems = sections.setdefault((attempt["solver"], attempt["benchmark"]), {})
        problems.setdefault(attempt["id"], {}).setdefault(attempt["strategy"], []).append(attempt)
    index: list[dict[str, Any]] = []
    blobs: list[str] = []
    for (solver, benchmark), problems in sections.items():
        entries = [_entry(problem, at) for at, problem in enumerate(problems.values(), len(blobs))]
        strategies = list(dict.fromkeys(name for problem in problems.values() for name in problem))
        index.append({"name": f"{solver} on {benchmark}", "strategies": strategies, "problems": entries})
        blobs += [_compress(_details(problem)) for problem in problems.values()]
    return _compress(index), blobs


def _entry(problem: ByStrategy, blob: int) -> dict[str, Any]:
    first = next(iter(problem.values()))[0]
    changes = {name: _change(runs, problem.get("original", [])) for name, runs in problem.items()}
    return {key: first[key] for key in ("id", "problem", "subject", "level")} | {"changes": changes, "blob": blob}


def _change(runs: list[Attempt], original: list[Attempt]) -> int:
    """Above zero if the problem was fixed and below if broken, over the runs that both had graded."""
    before = {one["run"]: one["correct"] for one in original if one["correct"] is not None}
    paired = (one for one in runs if one["correct"] is not None and one["run"] in before)
    return sum(int(one["correct"]) - int(before[one["run"]]) for one in paired)


def _details(problem: ByStrategy) -> dict[str, Any]:
    """Strategies and runs repeat texts and formulas, so each is stored once and referred to by number."""
    texts: dict[str, int] = {}
    formulas: dict[Tree, int] = {}

    def text(content: str) -> int:
        return texts.setdefault(content, len(texts))

    def answer(content: str) -> int:
        is_latex = any(sign in content for sign in "\\^") and to_mathml(content)
        return text(rf"\({content}\)" if is_latex and "$" not in content.replace(r"\$", "") else content)

    def run(attempt: Attempt) -> dict[str, Any]:
        return {key: attempt[key] for key in ("run", "correct", "failure", "cut_off", "leaked")} | {
            "answer": None if attempt["answer"] is None else answer(attempt["answer"]),
            "paraphrases": [one | {"text": text(one["text"])} for one in attempt["paraphrases"]],
            "replies": [text(reply) for reply in attempt["replies"]],
        }

    def pieces(content: str) -> list[str | int]:
        return [one if isinstance(one, str) else formulas.setdefault(one, len(formulas)) for one in split(content)]

    first = next(iter(problem.values()))[0]
    details = {
        "problem": text(first["problem"]),
        "choices": [text(choice) for choice in first["choices"]],
        "gold": [answer(gold) for gold in first["gold"]],
        "runs": {name: [run(attempt) for attempt in runs] for name, runs in problem.items()},
    }
    return details | {"texts": [pieces(content) for content in texts], "formulas": list(formulas)}


def _compress(content: Any) -> str:
    return base64.b64encode(zlib.compress(json.dumps(content, separators=(",", ":")).encode())).decode()
