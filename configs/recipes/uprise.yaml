# UPRISE (Cheng et al. 2023), for rewriter.retriever: one pool over several tasks, scored by a small model.
extends: epr
out_dir: checkpoints/uprise
data:
  train: webqsp[:500]+cwq[:500]+csqa[:500]+siqa[:500]
retrieval: {recipe: uprise, candidates: 50, positives: 1, negatives: 20, examples: 3}
scorer:
  backend: transformers
  model: EleutherAI/gpt-neo-2.7B
  max_tokens: 32
