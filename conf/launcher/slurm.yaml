# @package _global_
# Needs the slurm extra. A job that is requeued gets the same folder, and so continues.
defaults:
  - override /hydra/launcher: submitit_slurm
hydra:
  launcher:
    nodes: ${trainer.num_nodes}
    tasks_per_node: ${trainer.devices}
    gpus_per_node: ${trainer.devices}  # null on a partition without GPUs
    cpus_per_task: 4
    mem_gb: 16
    timeout_min: 60
    max_num_timeout: 20  # how often a job is requeued at its time limit
