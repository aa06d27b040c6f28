# EPR (Rubin et al. 2022), for rewriter.retriever. The solver scores the examples, unless scorer.* names another.
extends: pearl
out_dir: checkpoints/epr
retrieval: {recipe: epr, candidates: 50, positives: 5, negatives: 5, examples: 5}
model:
  name: google-bert/bert-base-uncased
optim:
  lr: 2e-5
  batch_size: 16  # on each GPU, since a question's negatives come from its own batch
trainer:
  max_epochs: 10
