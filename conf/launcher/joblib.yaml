# @package _global_
# A sweep's jobs side by side on this machine, sharing its cores.
defaults:
  - override /hydra/launcher: joblib
hydra:
  launcher:
    n_jobs: 2
