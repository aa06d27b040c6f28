# For evaluation.run: do paraphrases beat simpler ways to spend the same tokens?
extends: table4
strategies: [original, top_n, repeat, self_consistency, paraphrase_vote]
