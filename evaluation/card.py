"""Writes an export's record and its model card."""

import re
from pathlib import Path

from huggingface_hub import ModelCardData

from evaluation.finding import interval, points
from generation.exports import Record

ABOUT = {
    "selector": (
        "text-classification",
        "Scores twelve paraphrase types (Han et al.) for a problem. "
        "The best-scored paraphrases go into the solver's prompt after the original.",
    ),
    "rewriter": ("text-generation", "Rewrites a question into the wording that the solver prefers (PEARL)."),
    "retriever": (
        "feature-extraction",
        "Finds solved examples to put before a question. `pool.jsonl` holds those examples: the training data.",
    ),
    "lora": ("text-generation", "The base model, tuned with LoRA on questions and their answers, and merged."),
}


def write_card(folder: Path, record: Record) -> None:
    record.save(folder)
    task, purpose = ABOUT[record.kind]
    base = record.base_model if "/" in record.base_model else None
    header = ModelCardData(library_name="transformers", pipeline_tag=task, base_model=base, tags=["parasolve"])
    facts = {"Base model": record.base_model, **{f"Data: {part}": name for part, name in record.data.items()}}
    for title, role in (("Solver", record.solver), ("Paraphraser", record.paraphraser)):
        facts[title] = ", ".join(f"{key} {value}" for key, value in role.items())
    lines = [
        f"---\n{header.to_yaml()}\n---\n",
        f"# Parasolve {record.kind}\n\n{purpose} It was trained for one solver, and may not help another.\n",
        "| | |\n|---|---|",
        *(f"| {name} | {_code(value)} |" for name, value in facts.items() if value),
        *([f"\n**Recommendation.** {record.advice}"] if record.advice else []),
        "\n## Results on the test problems\n",
        *_results(record),
    ]
    (folder / "README.md").write_text("\n".join(lines) + "\n", encoding="utf-8")


def _results(record: Record) -> list[str]:
    if not record.results:
        return ["Not measured."]
    lines = [
        f"{record.finding}\n",
        "| Strategy | Accuracy | Gain (95% interval) | Verdict |\n|---|---|---|---|",
    ]
    for row in record.results:
        verdict = "; ".join([row["verdict"], *row["flags"]])
        change = " | " if row["strategy"] == "original" else f"{points(row['delta'])} ({interval(row)}) | {verdict}"
        lines.append(f"| {row['strategy']} | {row['accuracy']:.1%} | {change} |")
    return lines


def _code(text: str) -> str:
    """As a code span, in which a name cannot be taken for Markdown."""
    return "`" + re.sub(r"[`|\s]+", " ", text) + "`"
