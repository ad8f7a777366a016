# @package _global_
# Our own recipe, for a GPU: a wide network, strong augmentation, rebalanced mixing and logit adjustment.
defaults:
  - override /loss: logit_adjusted
  - override /augment: strong
  - override /mixing: both
  - override /schedule: cosine
model:
  widths: [128, 256, 512]
  depth: 2
  stem: 32
loss:
  tau: 1.5
augment:
  erase: 0.0  # CutMix already covers parts
data:
  val_fraction: 0
  batch_size: 256
trainer:
  max_epochs: 400
