# PEARL's comparison methods, scaled down to two cores, on ComplexQuestions. The commands are in docs/results.md.
data:
  train: ../shared/data/compq/compQ.train.release[:200]
  val: ../shared/data/compq/compQ.train.release[200:230]
  test: ../shared/data/compq/compQ.test.release
solver: {model: HuggingFaceTB/SmolLM2-360M-Instruct, temperature: 0, max_tokens: 20}
retrieval: {questions: 48, candidates: 6, positives: 2, negatives: 2, examples: 3}
runs: 1
optim: {batch_size: 4}
trainer: {max_epochs: 3}
