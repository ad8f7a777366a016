_target_: tailfocus.optim.adamw
lr: 2.0e-4
head_lr: 3.0e-3  # the head is new, and has further to go
weight_decay: 0.05
