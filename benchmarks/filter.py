"""Measures the embedding filter's threshold on ComplexWebQuestions.

python -m benchmarks.filter [CWQ_JSON]

Crowd workers paraphrased each machine-made question there: those pairs keep the meaning. A paraphrase of another
question that was built on the same seed question is a near miss, which a filter should drop.
"""

import argparse
import json
from itertools import groupby, pairwise
from pathlib import Path

import numpy as np

from configs.schema import Pairs
from rewriter.wordings import MeaningFilter


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, default=Path("../shared/data/cwq/cwq.json"))
    parser.add_argument("--pairs", type=int, help="use only so many")
    options = parser.parse_args()
    rows = json.loads(options.file.read_text(encoding="utf-8"))
    seeds = groupby(sorted(rows, key=lambda row: row["ID"]), lambda row: row["ID"].partition("_")[0])
    cases = [
        (one["machine_question"], one["question"], other["question"])
        for _, siblings in seeds
        for one, other in list(pairwise(siblings))[:2]
        if one["machine_question"] != other["machine_question"]
    ][: options.pairs]
    meaning = MeaningFilter(Pairs())
    originals, same, other = zip(*cases, strict=True)
    kept, drifted = (np.array(meaning.scores(originals, texts)) for texts in (same, other))
    print(f"{len(cases):,} paraphrases and as many near misses. In use: {meaning.threshold}.")
    for threshold in np.arange(0.6, 0.95, 0.05):
        keeps, drops = (kept >= threshold).mean(), (drifted < threshold).mean()
        print(f"{threshold:.2f}: keeps {keeps:.1%} of the paraphrases, drops {drops:.1%} of the near misses")


if __name__ == "__main__":
    main()
