# @package _global_
# A new folder every time.
hydra:
  run:
    dir: runs/${now:%Y-%m-%d_%H-%M-%S_%f}
  sweep:
    dir: runs/sweep_${now:%Y-%m-%d_%H-%M-%S_%f}
