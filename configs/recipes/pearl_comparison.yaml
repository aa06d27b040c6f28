# PEARL, Table 2, for evaluation.run, once config=pearl, epr, uprise and lora have been trained.
extends: pearl
benchmarks: [webqsp, cwq]
rewriter: checkpoints/rewriter
lora: checkpoints/lora
retrievers: {epr: checkpoints/epr, uprise: checkpoints/uprise}
strategies: [original, rewriter, uprise, uprise+rewriter, epr, epr+rewriter, lora]
