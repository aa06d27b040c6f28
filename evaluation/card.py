"""Writes an export's record and its model card."""

import json
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

from evaluation.finding import interval, points
from evaluation.results import Results
from generation.exports.record import ExportRecord

ABOUT = {
    "selector": (
        "text-classification",
        "This model reads a problem and scores each of several ways to ask it, called variants, by how likely they "
        "are to get a right answer from one particular language model, the solver.",
    ),
    "rewriter": ("text-generation", "This model rewrites a question into the wording that the solver prefers (PEARL)."),
    "retriever": (
        "feature-extraction",
        "This model finds solved examples to put before a question. `pool.jsonl` holds them: the training data.",
    ),
    "lora": ("text-generation", "This is the base model, tuned with LoRA on questions and their answers, and merged."),
}
QUICK_HEAD = (
    "**The scores need Parasolve.** `transformers` loads only the frozen encoder, with `AutoModel`. The scores come "
    "from `linear_head.safetensors`, which Parasolve applies with NumPy and SciPy. It holds weights and the hashes of "
    "words and word pairs from the training problems, and no code.\n"
)


def record_results(record: ExportRecord, results: Results) -> None:
    record.finding = " ".join([*results.warnings, results.finding, *results.notes])
    record.results = [asdict(row) for row in results.rows]
    if results.recommendations:
        record.recommendation, record.advice = results.recommendations[0].strategy, results.recommendations[0].advice


def write_card(folder: Path, record: ExportRecord) -> None:
    from huggingface_hub import ModelCardData

    record.save(folder)
    task, purpose = ABOUT[record.kind]
    task = "feature-extraction" if record.head == "linear" else task
    base = record.base_model if "/" in record.base_model else None
    header = ModelCardData(library_name="transformers", pipeline_tag=task, base_model=base, tags=["parasolve"])
    facts = {"Base model": record.base_model, **{f"Data: {part}": name for part, name in record.data.items()}}
    facts |= {"Solver": _role(record.solver), "Paraphraser": _role(record.paraphraser)}
    if record.kind == "selector":
        facts["Variants, best first"] = ", ".join(record.ranking)
        facts["Fixed list"] = ", ".join(record.ranking[: record.n])
    replayed = " It learned from recorded attempts, and its results are a replay of them." * record.replayed
    lines = [
        f"---\n{header.to_yaml()}\n---\n",
        f"# Parasolve {record.kind}\n\n{purpose} It was trained for one solver, and may not help another.{replayed}\n",
        *([f"**Recommendation.** {_text(record.advice)}\n"] if record.advice else []),
        "| | |\n|---|---|",
        *(f"| {name} | {_code(value)} |" for name, value in facts.items() if value),
        *_usage(record),
        "\n## Results on the test problems\n",
        *_results(record),
    ]
    (folder / "README.md").write_text("\n".join(lines) + "\n", encoding="utf-8")


def _role(role: dict[str, Any]) -> str:
    if not role:
        return ""
    place = "on a private server" if role.get("own_server") else f"through {role.get('backend')}"
    settings = [f"{key} {json.dumps(role[key])}" for key in ("temperature", "max_tokens", "extra_body") if key in role]
    return ", ".join([f"{role.get('model')} {place}", *settings])


def _usage(record: ExportRecord) -> list[str]:
    if record.kind not in ("selector", "rewriter"):
        return []
    settings = [f"{record.kind}=FOLDER_OR_HUB_ID", *["strategy=recommended"] * bool(record.recommendation)]
    settings += ["variants=FILE"] * any(keys.get("recorded_only") for keys in record.variants.values())
    settings += ["solver.base_url=URL"] * bool(record.solver.get("own_server") or not record.solver)
    settings += ["solver.model=NAME"] * (not record.solver)
    return [
        "\n## Use\n",
        "`parasolve.json` holds the prompt, the variants and the settings that this model was measured with.\n",
        *[QUICK_HEAD] * (record.head == "linear"),
        "```python\nfrom parasolve import Parasolve\n",
        f"with Parasolve({', '.join(map(json.dumps, settings))}) as parasolve:",
        '    print(parasolve.solve("A box holds 6 eggs. How many are in 4 boxes?").answer)\n```',
    ]


def _results(record: ExportRecord) -> list[str]:
    if not record.results:
        return ["Not measured."]
    lines = [
        f"{_text(record.finding)}\n",
        "| Strategy | Accuracy | Gain in points (95% interval) | Verdict | Tokens a problem |\n|---|---|---|---|---|",
    ]
    for row in record.results:
        verdict = "; ".join([row["verdict"], *row["flags"]])
        is_baseline = row["strategy"] == row["against"]
        change = " | " if is_baseline else f"{points(row['delta'])} ({interval(row['ci95'])}) | {verdict}"
        tokens = f"{row['tokens_per_problem']:,.0f}" if row["tokens_per_problem"] else "not recorded"
        lines.append(f"| {_text(row['strategy'])} | {row['accuracy']:.1%} | {change} | {tokens} |")
    return lines


def _text(text: str) -> str:
    """Prose that may hold a user's names, with every sign escaped that could make a link, a tag or a cell."""
    return re.sub(r"([\\`*\[\]<>|])", r"\\\1", " ".join(text.split()))


def _code(text: str) -> str:
    """As a code span, in which a name cannot be taken for Markdown."""
    return "`" + re.sub(r"[`|\s]+", " ", text) + "`"
