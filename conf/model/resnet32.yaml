# @package _global_
defaults:
  - override /optimizer: sgd
model:
  _target_: tailfocus.models.resnet.ResNet
  blocks: 5
  width: 16
