# @package _global_
# One training batch, then everything that follows training.
logger: null
trainer:
  max_epochs: 1
  limit_train_batches: 1
