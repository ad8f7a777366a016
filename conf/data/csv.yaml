# @package _global_
data:
  _target_: tailfocus.data.table.table
  root: ???  # a .csv file
  path_column: path
  label_column: label
  split_column: null  # null uses a column named "split", if there is one
  skip_unreadable: false
  size: 64
  batch_size: 64
trainer:
  max_epochs: 30
