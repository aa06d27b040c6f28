# PEARL on commonsense multiple choice, for rewriter.train.
extends: pearl
data:
  train: csqa[:500]+siqa[:500]
  test: csqa
