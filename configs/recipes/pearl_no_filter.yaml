# PEARL, Table 4, for rewriter.train: without the meaning filter.
extends: pearl
pairs:
  filter: none
