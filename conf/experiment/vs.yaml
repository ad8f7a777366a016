# @package _global_
# Vector scaling (Kini et al. 2021). CIFAR-100's settings are in by_data/.
defaults:
  - ce
  - override /loss: vs
