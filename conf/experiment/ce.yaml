# @package _global_
# The recipe of the CIFAR-LT papers (Cao et al. 2019), on the whole standard split. The other papers' overlays extend it.
defaults:
  - override /model: resnet32
  - override /loss: ce
  - override /augment: standard
  - override /mixing: none
  - override /optimizer: sgd
  - override /schedule: steps
data:
  val_fraction: 0
trainer:
  max_epochs: 200
