# @package _global_
defaults:
  - override /mixing: mixup
data:
  _target_: tailfocus.data.cifar.cifar100
  root: ${oc.env:TAILFOCUS_DATA,data}
  imbalance: 100
  val_fraction: 0.04
