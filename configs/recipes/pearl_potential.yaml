# PEARL, Figure 6, for evaluation.run: is any of n rewrites answered, and any of n plain resamples? Add rewriter=FOLDER.
extends: pearl
strategies: [original, rewriter, "potential:1-5", "potential_resamples:1-5"]
