# The demonstration on two cores. Taken by itself when neither data nor a solver is named.
runs: 1
solver:
  max_tokens: 256
labels:
  trials: 2  # as many as the bundled attempts hold
trainer:
  max_epochs: 4
