# For `wandb sweep conf/wandb_sweep.yaml`, then `wandb agent SWEEP`. This is W&B's format, not a Hydra config.
program: train.py
project: tailfocus
method: bayes
run_cap: 20
metric:
  name: score  # the corrected validation balanced accuracy
  goal: maximize
parameters:
  loss.gamma: {min: 0.0, max: 5.0}
  loss.alpha: {min: 0.1, max: 0.9}
  optimizer.lr: {distribution: log_uniform_values, min: 1.0e-2, max: 1.0}
command:
  - ${env}
  - ${interpreter}
  - ${program}
  - ${args_no_hyphens}
  - folder=agent
  # Fixed settings go here, such as:
  # - data=digits
