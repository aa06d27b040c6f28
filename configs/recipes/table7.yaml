# Han et al., Table 7, for evaluation.run: a random five, the fixed five, and each problem's best five.
extends: table4
strategies: [original, random_n, top_n, best_per_instance]
