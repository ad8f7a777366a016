# @package _global_
data:
  _target_: tailfocus.data.folder.folder
  root: ???
  layout: auto        # whether the folders in root are classes or splits
  include: null       # only files that match, such as '*.jpg'
  white: null         # the 16-bit value that becomes 255; null finds it
  twins: true         # copies and near-copies stay in one split
  skip_unreadable: false
  size: 64
  batch_size: 64
trainer:
  max_epochs: 30
