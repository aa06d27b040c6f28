# PEARL, Table 4, for rewriter.train: without identity pairs.
extends: pearl
pairs:
  identity_ratio: 0
