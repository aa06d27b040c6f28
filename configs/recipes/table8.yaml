# Han et al., Table 8, for evaluation.run: one to five paraphrases of a single type.
extends: table4
strategies: [original, "same_type:each:1-5"]
