# PEARL, Table 4, for rewriter.train: without type instructions.
extends: pearl
pairs:
  types: none
