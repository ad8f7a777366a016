# @package _global_
# Sigmoid focal loss (Lin et al. 2017).
defaults:
  - ce
  - override /loss: focal
