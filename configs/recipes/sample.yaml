# The demonstration on two cores. Taken by itself when neither data nor a solver is named.
runs: 1
n: 5  # also the most calls of a cascade
solver:
  temperature: 0.7  # as in the bundled attempts
  max_tokens: 256
labels:
  trials: 2  # as many as the bundled attempts hold
pairs:
  types: han  # the bundled paraphrases
  most_each: 3
trainer:
  max_epochs: 2
