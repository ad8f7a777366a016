# Validates, keeps and tests a moving average of the weights.
ema:
  _target_: pytorch_lightning.callbacks.EMAWeightAveraging
  decay: 0.98  # the average reaches back about 1 / (1 - decay) steps; raise it for long runs
