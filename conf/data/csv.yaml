# @package _global_
data:
  _target_: tailfocus.data.table.table
  root: ???  # a .csv file
  path_column: path   # columns go by name, or by number from 0 if there is no header
  label_column: label # or a list of one-hot columns
  split_column: null  # null uses a column named "split", if there is one
  group_column: null  # what must stay in one split, such as a patient's id
  image_dir: null     # where the paths or bare ids are, relative to the file
  include: null       # only files that match, such as '*.jpg'
  white: null         # the 16-bit value that becomes 255; null finds it
  twins: true         # copies and near-copies stay in one split
  skip_unreadable: false
  size: 64
  batch_size: 64
trainer:
  max_epochs: 30
