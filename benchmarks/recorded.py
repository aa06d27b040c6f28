"""Replays real models' recorded outcomes through the real commands, beside simple peers.

    python -m benchmarks.recorded [--parts selectors time samples labels goals] [--plot FILE]

selectors     selector.train config=quick on each log, beside the best variant for each subject and a word router
time          that run's time and memory, beside one plain pass of its encoder over the texts
samples       adaptive_consistency beside a full vote and the Beta rule, over several orders of the samples
labels        how few recorded attempts each label scheme needs
goals         the share that is answered under goal.max_error, on the first log
encoder       config=finetune on the first log. It is slow, so it runs only when it is named

The runs stay in --out, and a finished one is not repeated.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge

from benchmarks import recorded_labels, recorded_samples
from benchmarks.measuring import Measured, measure, parasolve
from benchmarks.recorded_tables import Table, read_table

LOGS = {
    "codex": "code-davinci-002, five variants",
    "gpt35": "gpt-3.5-turbo, five variants",
    "codex-nine-prompts": "code-davinci-002, nine near-equal prompts",
}
PARTS = ("selectors", "time", "samples", "labels", "goals")
MARKERS = {
    "best_variant": "ks",
    "best for each subject": "C7v",
    "word router": "C7^",
    "route": "C0o",
    "fixed_cascade": "C1D",
    "cascade": "C3o",
    "paraphrase_vote": "C2P",
}
PLAIN_PASS = """
import json, sys, torch, transformers
name, *files = sys.argv[1:]
texts = sorted((json.loads(line)["problem"] for file in files for line in open(file, encoding="utf-8")), key=len)
tokenizer, model = transformers.AutoTokenizer.from_pretrained(name), transformers.AutoModel.from_pretrained(name)
with torch.inference_mode():
    for start in range(0, len(texts), 32):
        batch = texts[start : start + 32]
        model(**tokenizer(batch, padding=True, truncation=True, max_length=256, return_tensors="pt"))
"""


def train(options: argparse.Namespace, log: str, out_dir: Path, *settings: str) -> Measured:
    variants = len(read_table(options.train, options.data / f"{log}.csv").variants)
    return parasolve(
        *("selector.train", *settings, f"model.name={options.encoder}", f"data.attempts={options.data / log}.csv"),
        *(f"data.train={options.train}", f"data.test={options.test}", f"cache_dir={options.out / 'cache'}"),
        f"strategies=[route,fixed_cascade,cascade,paraphrase_vote:{variants}]",
        *(f"out_dir={out_dir}", "wandb.mode=disabled"),
    )


def results_of(options: argparse.Namespace, log: str, name: str, *settings: str) -> dict[str, Any]:
    out_dir = options.out / f"{log}-{name}"
    if not (out_dir / "results.json").exists():
        train(options, log, out_dir, *settings)
    return json.loads((out_dir / "results.json").read_text(encoding="utf-8"))


def peers(known: Table, test: Table) -> dict[str, np.ndarray]:
    """The variant that each peer picks for each test problem."""
    subjects = np.array(known.subjects)
    best = {subject: known.correct[subjects == subject].mean(axis=0).argmax() for subject in set(known.subjects)}
    words = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True, token_pattern=r"\w+|[^\w\s]")
    router = Ridge(alpha=5).fit(words.fit_transform(known.texts), known.correct)
    return {
        "best for each subject": np.array([best.get(subject, known.best) for subject in test.subjects]),
        "word router": router.predict(words.transform(test.texts)).argmax(axis=1),
    }


def show(results: dict[str, Any], others: dict[str, tuple[float, float]]) -> dict[str, tuple[float, float]]:
    """Prints a table of the run's rows and of `others`, and gives each one's accuracy and tokens."""
    baseline = next(row for row in results["rows"] if row["is_baseline"])
    print("| Strategy | Accuracy, % | Gain (95% interval) | Verdict | Tokens | Ratio |\n|---|---|---|---|---|---|")

    def line(name: str, accuracy: float, tokens: float, interval: str = "", verdict: str = "") -> None:
        gain, ratio = 100 * (accuracy - baseline["accuracy"]), tokens / baseline["tokens_per_problem"]
        print(f"| {name} | {100 * accuracy:.2f} | {gain:+.2f} {interval} | {verdict} | {tokens:,.0f} | {ratio:.2f} |")

    for row in results["rows"]:
        judged = [f"({100 * row['ci95'][0]:+.1f} to {100 * row['ci95'][1]:+.1f})", row["verdict"]]
        line(row["strategy"], row["accuracy"], row["tokens_per_problem"], *judged * (row is not baseline))
        if found := row["probabilities"]:
            print(
                f"| … AUROC {found['auroc'] or 0:.3f}, calibration error {found['calibration_error']:.3f} | | | | | |"
            )
    for name, figures in others.items():
        line(name, *figures)
    print("\n" + "\n".join(one["advice"] for one in results["recommendations"]), flush=True)
    return others | {row["method"]: (row["accuracy"], row["tokens_per_problem"]) for row in results["rows"]}


def selectors(options: argparse.Namespace) -> None:
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    for axes, log in zip(figure.subplots(1, len(options.logs), squeeze=False)[0], options.logs, strict=True):
        known, test = (read_table(part, options.data / f"{log}.csv") for part in (options.train, options.test))
        print(f"\n{log}.csv, replayed: {len(known.texts):,} problems to learn from, {len(test.texts):,} to test\n")
        others = {name: test.of_picks(picks) for name, picks in peers(known, test).items()}
        points = show(results_of(options, log, "quick", "config=quick"), others)
        axes.plot(test.tokens.mean(axis=0), 100 * test.correct.mean(axis=0), ".", color="0.7", label="each variant")
        for name, marker in MARKERS.items():
            axes.plot(points[name][1], 100 * points[name][0], marker, label=name)
        axes.set(xlabel="tokens a problem", xlim=(0, None))
        axes.set_title(LOGS.get(log, log), fontsize=10)
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("accuracy in replay, %")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    if options.plot:
        figure.savefig(options.plot, dpi=80)


def timing(options: argparse.Namespace) -> None:
    plain = measure([sys.executable, "-c", PLAIN_PASS, options.encoder, options.train, options.test])
    with tempfile.TemporaryDirectory() as folder:
        ours = train(options, options.logs[0], Path(folder), "config=quick")
    print(
        f"\nconfig=quick on {options.logs[0]}.csv: {ours.seconds:.0f} s and {ours.megabytes:,.0f} MB. One plain pass, "
        f"sorted by length: {plain.seconds:.0f} s. The ratio is {ours.seconds / plain.seconds:.2f}."
    )


def encoder(options: argparse.Namespace) -> None:
    print(f"\n{options.logs[0]}.csv, replayed, with {options.encoder} fully trained: {' '.join(options.settings)}\n")
    show(results_of(options, options.logs[0], "encoder", "config=finetune", *options.settings), {})


def goals(options: argparse.Namespace) -> None:
    for max_error in (0.05, 0.1):
        print(f"\n{options.logs[0]}.csv, replayed, with goal.max_error={max_error}\n")
        show(
            results_of(options, options.logs[0], f"error-{max_error}", "config=quick", f"goal.max_error={max_error}"),
            {},
        )


def first_lines(source: Path, count: int | None, folder: Path) -> Path:
    if count is None:
        return source
    (folder / source.name).write_bytes(b"".join(source.read_bytes().splitlines(keepends=True)[:count]))
    return folder / source.name


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--parts", nargs="+", choices=[*PARTS, "encoder"], default=PARTS)
    parser.add_argument("--data", type=Path, default=Path("../shared/data/recorded"))
    parser.add_argument("--math500", type=Path, default=Path("../shared/data/math/math500.jsonl"))
    parser.add_argument("--logs", nargs="+", default=list(LOGS))
    parser.add_argument("--encoder", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--settings", nargs="+", default=[], help="for the part `encoder`")
    parser.add_argument("--problems", type=int, help="use only so many of each file, to try the benchmark out")
    parser.add_argument("--seeds", type=int, default=4, help="shuffles of the samples, and repeats of each scheme")
    parser.add_argument("--out", type=Path, help="unset: a temporary folder")
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        options.out = options.out or Path(scratch)
        options.out.mkdir(parents=True, exist_ok=True)
        sources = (options.data / "train.jsonl", options.data / "test.jsonl", options.math500)
        options.train, options.test, options.math500 = (
            first_lines(one, options.problems, options.out) for one in sources
        )
        parts = {
            "selectors": selectors,
            "time": timing,
            "samples": recorded_samples.compare_rules,
            "labels": recorded_labels.compare_schemes,
            "goals": goals,
            "encoder": encoder,
        }
        for part in options.parts:
            parts[part](options)


if __name__ == "__main__":
    main()
