# @package _global_
data:
  _target_: tailfocus.data.digits.digits
  imbalance: 10
  batch_size: 64
  flip: false
trainer:
  max_epochs: 15
