# @package _global_
# The same batch a hundred times. The training loss should fall to about 0.
defaults:
  - override /augment: none
  - override /mixing: none
logger: null
trainer:
  max_epochs: 100
  overfit_batches: 1
  check_val_every_n_epoch: 100
