# @package _global_
# Balanced softmax (Ren et al. 2020).
defaults:
  - ce
  - override /loss: logit_adjusted
