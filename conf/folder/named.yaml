# @package _global_
# Named by the overrides, so that a restarted container or a requeued job continues its run.
hydra:
  run:
    dir: runs/${job_name:${hydra.overrides.task}}
  sweep:
    dir: runs/sweep
