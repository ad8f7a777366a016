_target_: tailfocus.losses.FocalLossAlt
alpha: 0.25
gamma: 2.0
beta: 1.0
tau: 0.0
reduction: mean
