# @package _global_
data:
  _target_: tailfocus.data.folder.folder
  root: ???
  skip_unreadable: false
  size: 64
  batch_size: 64
trainer:
  max_epochs: 30
