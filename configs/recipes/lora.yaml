# LoRA of PEARL's target, for rewriter.lora.
extends: pearl
out_dir: checkpoints/lora
adapter: {rank: 64, alpha: 128, dropout: 0.05}
model:
  name: null  # the solver's own weights
optim:
  batch_size: 8
  global_batch_size: 8
