"""Our grader beside plain math-verify, on labelled replies: python -m benchmarks.grading [DATA_FOLDER]"""

import argparse
import json
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from math_verify import parse, verify

from generation.grading.compare import quick_verdict
from generation.grading.extract import extract_answer
from generation.grading.worker import SymbolicWorker

FILES = ["grading/hard-cases", "math/math500", "grading/qwen-math", "grading/gpt4-math500"]
Case = tuple[str, str, str, bool]  # id, gold, reply, the file's verdict


def read_cases(path: Path) -> list[Case]:
    rows = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    if "solution" in rows[0]:
        return [(row["unique_id"], row["answer"], row["solution"], True) for row in rows]
    return [
        (row["id"], row["gold"], row["response"], row.get("correct", row.get("judge") == "Correct")) for row in rows
    ]


def ours(worker: SymbolicWorker, flexible: bool, gold: str, reply: str) -> bool:
    answer = extract_answer(reply, flexible)
    if answer is None:
        return False
    quick = quick_verdict(gold, answer)
    return bool(worker.equivalent(gold, answer)) if quick is None else quick


def plain_math_verify(gold: str, reply: str) -> bool:
    return verify(parse(f"${gold}$"), parse(reply))


def report(name: str, grade: Callable[[str, str], bool], cases: list[Case]) -> None:
    start = time.perf_counter()
    differing = [(id_, expected) for id_, gold, reply, expected in cases if grade(gold, reply) != expected]
    print(f"  {name:15} agrees on {len(cases) - len(differing)} in {time.perf_counter() - start:.2f} s")
    for label, verdict in (("accepts", False), ("rejects", True)):
        if ids := [id_ for id_, expected in differing if expected == verdict]:
            print(f"    {label} {len(ids)} against the file: {' '.join(ids)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, default=Path("../shared/data"))
    paths = [parser.parse_args().data / f"{name}.jsonl" for name in FILES]
    if missing := [str(path) for path in paths if not path.is_file()]:
        parser.error(f"{', '.join(missing)} not found. Name the folder that holds grading/ and math/.")
    with closing(SymbolicWorker()) as worker:
        worker.equivalent("x", "y")  # like math-verify's imports, the child's start is not timed
        for path in paths:
            cases = read_cases(path)
            print(f"{path.name}: {len(cases)} replies")
            report("ours, strict", partial(ours, worker, False), cases)
            report("ours, flexible", partial(ours, worker, True), cases)
            report("math-verify", plain_math_verify, cases)


if __name__ == "__main__":
    main()
