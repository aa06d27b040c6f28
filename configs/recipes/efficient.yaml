# The paper's data and models, with advantage labels from a third of its solver calls.
extends: paper
labels:
  scheme: advantage
  max_calls: 84500  # 13 for each of the 6,500 problems; scale it to your own data
  holdout: 0.15  # these labels stop the training, and say how far to trust it
validation:
  monitor: loss  # steadier than accuracy on 500 problems, and it costs no call
