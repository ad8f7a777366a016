# @package _global_
# Needs the optuna extra. The seeded sampler repeats its points, so the same folder continues a search.
defaults:
  - override /hydra/sweeper: optuna
hydra:
  mode: MULTIRUN
  sweeper:
    direction: maximize
    n_trials: 20
    n_jobs: 1
    max_failure_rate: 1.0  # a diverged trial doesn't end the search
    sampler:
      seed: 0
    params:
      loss.gamma: interval(0, 5)
      loss.alpha: interval(0.1, 0.9)
      optimizer.lr: tag(log, interval(0.01, 1))
