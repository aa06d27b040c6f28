# Han et al., Table 4, for evaluation.run: each type alone, by subject and by level.
extends: table3
benchmarks: [math500]
strategies: [original, "paraphrases_only:each"]
