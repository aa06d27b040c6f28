# PEARL, Table 3, for evaluation.run: one rewriter before other targets. Add rewriter=FOLDER.
extends: pearl
benchmarks: [webqsp, cwq]
solvers:
  - TinyLlama/TinyLlama-1.1B-Chat-v1.0
  - togethercomputer/RedPajama-INCITE-Instruct-3B-v1
  - bigscience/bloomz-7b1
  - mosaicml/mpt-30b-instruct
strategies: [original, rewriter]
