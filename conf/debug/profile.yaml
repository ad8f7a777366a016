# @package _global_
# Writes where the time of two epochs goes to fit-profile.txt in the run folder.
logger: null
trainer:
  max_epochs: 2
  profiler: simple
