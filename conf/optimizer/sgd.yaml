_target_: tailfocus.engine.optimizers.sgd
lr: 0.2
momentum: 0.9
nesterov: true
weight_decay: 1.0e-3
decay_norms: false
