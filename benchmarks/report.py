"""A simulated Table 3 as our report, beside the same content as plain HTML: python -m benchmarks.report"""

import argparse
import html
import os
import random
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from latex2mathml.converter import convert
from playwright.sync_api import Browser, Error, sync_playwright

from evaluation.report.page import write_report

Row = dict[str, Any]

CHROMIUM = shutil.which(os.environ.get("CHROMIUM") or "chromium")
FAMILIES = ("paraphrases_only", "top_n", "best_per_instance")
TABLE_3 = ["original", *(f"{method}:{n}" for method in FAMILIES for n in range(1, 6)), "selector"]
TYPES = ["MET", "SBS", "TW", "CR", "IS"]
SUBJECTS = ["Algebra", "Counting & Probability", "Geometry", "Intermediate Algebra", "Number Theory"]
WORDS = (  # noqa: SIM905
    "we first note that the sum of both terms must equal their product so substitute this value into "
    "each side and simplify to find a common factor which gives one root hence by symmetry it follows "
    "from expanding square then divide remainder area triangle ratio count ways total since every case"
).split()
FORMULAS = [
    r"x^2 + {0}x - {1} = 0",
    r"\frac{{{0}}}{{{1}}}",
    r"\sqrt{{{0}}} \cdot \sqrt{{{1}}}",
    r"a_{{n+1}} = {0}a_n + {1}",
    r"\sum_{{k=1}}^{{{0}}} \frac{{k}}{{{1}}}",
    r"\left({0} - y\right)^2 \le {1}",
    r"n = {0}",
    r"x",
]


@contextmanager
def chromium() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu", "--disable-quic"])


def prose(rng: random.Random, numbers: list[int], sentences: int) -> str:
    """About 125 characters and one formula a sentence. A problem's replies share its numbers."""
    formulas = (rng.choice(FORMULAS).format(*rng.choices(numbers, k=2)) for _ in range(sentences))
    return " ".join(f"{' '.join(rng.choices(WORDS, k=19)).capitalize()} ${one}$." for one in formulas)


def simulate_attempts(problems: int, strategies: list[str], runs: int = 3) -> list[Row]:
    rng, attempts = random.Random(0), []
    for at in range(problems):
        numbers, ease = rng.sample(range(2, 1000), 6), rng.betavariate(0.4, 0.6)
        gold = rf"\frac{{{numbers[0]}}}{{{numbers[1]}}}"
        problem = {"id": f"problem-{at}", "problem": prose(rng, numbers, 2), "choices": [], "gold": [gold]}
        problem |= {"subject": SUBJECTS[at % len(SUBJECTS)], "level": f"Level {rng.randint(1, 5)}"}
        paraphrases = [{"type": code, "text": prose(rng, numbers, 2), "fault": None} for code in TYPES]
        for strategy in strategies:
            n = _count(strategy) or 0
            for run in range(runs):
                correct = rng.random() < ease + 0.012 * n
                answer = gold if correct else str(rng.choice(numbers))
                reply = rf"{prose(rng, numbers, 11)} The answer is $\boxed{{{answer}}}$."
                attempts.append(
                    {"solver": "simulated", "benchmark": "maths", "strategy": strategy, "run": run, **problem}
                    | {"paraphrases": paraphrases[:n], "replies": [reply], "answer": answer}
                    | {"correct": correct, "failure": None, "cut_off": False, "leaked": False}
                )
    return attempts


def _count(strategy: str) -> int | None:
    return int(strategy[-1]) if strategy[-1].isdigit() else None if strategy == "original" else 5


def simulate_results(attempts: list[Row]) -> Row:
    """Figures of the right shape for the page. The statistics are tested and measured elsewhere."""
    graded = [one for one in attempts if one["correct"] is not None]
    baseline = statistics.fmean(one["correct"] for one in graded if one["strategy"] == "original")
    rows = []
    for strategy in dict.fromkeys(one["strategy"] for one in attempts):
        own = [one for one in graded if one["strategy"] == strategy]
        accuracy, n = statistics.fmean(one["correct"] for one in own), _count(strategy)
        delta, (method, *rest) = accuracy - baseline, strategy.split(":")
        rows.append(
            {key: own[0][key] for key in ("solver", "benchmark", "strategy")}
            | {"against": "original", "method": method, "n": n, "type": next(filter(str.isalpha, rest), None)}
            | {"accuracy": accuracy, "accuracy_sd": 0.01, "delta": delta, "ci95": [delta - 0.025, delta + 0.025]}
            | {"verdict": "better" if delta > 0.04 else "unclear", "p_adjusted": 0.01 if delta > 0.04 else 0.4}
            | {"problems": len({one["id"] for one in own}), "attempts": len(own), "dollars": 0.1 * (n or 1)}
            | {"tokens_per_problem": 450 + 18 * (n or 0) * len(method), "delta_from_missing": 0.0}
            | dict.fromkeys(["fixed", "broken", "no_answer", "cut_off", "failed", "left_out"], 0)
            | {"leaked_problems": 0, "delta_without_leaks": delta, "problems_to_settle": None}
            | {"flags": ["hindsight bound"] * (method == "best_per_instance")}
            | {f"by_{field}": _breakdown(own, field) for field in ("subject", "level")}
        )
    return {
        "finding": "These figures are simulated, and say nothing about any model.",
        "notes": [],
        "rows": rows,
        "comparisons": [row | {"against": "top_n:5"} for row in rows if row["method"] == "selector"],
        "settings": {"seed": 0},
        "hashes": {"prompts": "0" * 16, "grader": "0" * 16, "data": {}},
    }


def _breakdown(attempts: list[Row], field: str) -> Row:
    names = sorted({one[field] for one in attempts if one[field]})
    groups = {name: [one for one in attempts if one[field] == name] for name in names}
    return {
        name: {
            "accuracy": statistics.fmean(one["correct"] for one in group),
            "problems": len({one["id"] for one in group}),
        }
        for name, group in groups.items()
    }


def write_plain(path: Path, _results: Row, attempts: list[Row]) -> None:
    """The peer: every attempt inline in a closed <details>, each distinct formula converted once."""
    converted: dict[str, str] = {}
    with path.open("w", encoding="utf-8") as file:
        file.write('<!doctype html><meta charset="utf-8">')
        for one in attempts:
            text = "\n".join([one["problem"], *(each["text"] for each in one["paraphrases"]), *one["replies"]])
            file.write(f"<details><summary>{one['id']} {one['strategy']}</summary>")
            for at, piece in enumerate(text.split("$")):
                if at % 2 and piece not in converted:
                    converted[piece] = convert(piece)
                file.write(converted[piece] if at % 2 else html.escape(piece))
            file.write("</details>")
        file.write("<article>End</article>")


def seconds_to_open(path: Path, limit: float) -> float | None:
    """Until the page has loaded and its problems are drawn, in a new browser."""
    with chromium() as browser, suppress(Error):
        page = browser.new_page()
        page.set_default_timeout(1000 * limit)
        start = time.perf_counter()
        page.goto(path.resolve().as_uri())
        page.locator("article").first.wait_for()
        return time.perf_counter() - start
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=500)
    parser.add_argument("--limit", type=float, default=60, help="seconds to wait for a page to open")
    parser.add_argument("--keep", type=Path, help="a folder to leave the pages in")
    arguments = parser.parse_args()
    if not CHROMIUM:
        parser.error("Chromium was not found. Put it on PATH or name it in $CHROMIUM.")
    attempts = simulate_attempts(arguments.problems, TABLE_3)
    results = simulate_results(attempts)
    print(f"{arguments.problems} problems, {len(TABLE_3)} strategies, {len(attempts):,} attempts")
    print(f"{'page':<8}{'build s':>9}{'MB':>8}{'open s':>9}")
    writers: dict[str, Callable[..., None]] = {"report": write_report, "plain": write_plain}
    with tempfile.TemporaryDirectory() as folder:
        for name, write in writers.items():
            path, start = (arguments.keep or Path(folder)) / f"{name}.html", time.perf_counter()
            write(path, results, attempts)
            built, opened = time.perf_counter() - start, seconds_to_open(path, arguments.limit)
            shown = f"crashed or over {arguments.limit:.0f}" if opened is None else f"{opened:.2f}"
            print(f"{name:<8}{built:>9.1f}{path.stat().st_size / 1e6:>8.1f} {shown:>8}", flush=True)


if __name__ == "__main__":
    main()
