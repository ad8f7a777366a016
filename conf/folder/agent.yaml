# @package _global_
# For `wandb agent`: one folder and one group a sweep.
hydra:
  run:
    dir: runs/sweep_${oc.env:WANDB_SWEEP_ID}/${job_name:${hydra.overrides.task}},${oc.env:WANDB_RUN_ID}
logger:
  group: sweep_${oc.env:WANDB_SWEEP_ID}
