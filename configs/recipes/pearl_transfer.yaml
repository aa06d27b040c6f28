# PEARL, Table 3, for evaluation.run: one rewriter before other targets. Add rewriter=FOLDER.
extends: pearl
benchmarks: [webqsp, cwq]
solvers:
  - TinyLlama/TinyLlama-1.1B-Chat-v1.0
  # These two have no chat template, which vLLM needs.
  - {model: togethercomputer/RedPajama-INCITE-Instruct-3B-v1, backend: transformers}
  - {model: bigscience/bloomz-7b1, backend: transformers}
  - Qwen/Qwen2.5-32B-Instruct  # in place of MPT-30B-Instruct: the target's larger sibling, as in the paper
strategies: [original, rewriter]
