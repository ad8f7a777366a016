_target_: tailfocus.losses.FocalLoss
alpha: 0.25
gamma: 2.0
detach_weight: false
tau: 0.0  # logit adjustment during training
reduction: mean
