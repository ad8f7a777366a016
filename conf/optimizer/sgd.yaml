# As in the CIFAR-LT papers.
_target_: tailfocus.optim.sgd
lr: 0.1
momentum: 0.9
nesterov: false
weight_decay: 2.0e-4
decay_norms: true
