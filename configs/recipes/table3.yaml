# Han et al., Table 3, for evaluation.run. Add selector=FOLDER, and solvers=[...] for several models.
extends: paper
data:
  val: math[:500]  # training problems rank the fixed list; the paper ranked it on MATH-500 itself
benchmarks: [svamp, math500, aime2024]
strategies: [original, "paraphrases_only:1-5", "top_n:1-5", "best_per_instance:1-5", selector]
