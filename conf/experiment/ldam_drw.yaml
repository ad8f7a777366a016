# @package _global_
# LDAM with deferred re-weighting (Cao et al. 2019).
defaults:
  - ce
  - override /loss: ldam
  - override /weighting: deferred
