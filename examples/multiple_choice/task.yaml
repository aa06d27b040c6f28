# Multiple choice with reasoning, asked in the five general ways. The problems are model-written.
#   parasolve evaluate config=examples/multiple_choice/task.yaml solver.base_url=URL solver.model=NAME
extends: reasoned_choice
data:
  test: problems.jsonl
variants: general
