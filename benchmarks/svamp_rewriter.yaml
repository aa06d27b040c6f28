# PEARL's rewriter for a real 350M solver, trained and validated on the word problems. benchmarks.svamp_rewriter runs it.
data:
  train: ../shared/data/word-problems/problems.jsonl[:3360]
  val: ../shared/data/word-problems/problems.jsonl[3360:]
  test: ../shared/data/svamp-typed/problems.jsonl
  paraphrases: ../shared/data/word-problems/reductions.jsonl
variants:
  original: {}
  TR:
    rewrite: Leave out each fact that the question does not need, and change nothing else.
    checks: [changed, unsolved, asks, no_new_numbers]
labels: {max_calls: 400}  # enough to tell that reductions help, which is all that one variant leaves to find out
verify: {regenerations: 0}
pairs: {filter: none}  # a reduction is meant to say less than its original
solver: {model: ibm-granite/granite-4.0-350m, temperature: 0, max_tokens: 256, concurrency: 192}
runs: 1
recommend: false
