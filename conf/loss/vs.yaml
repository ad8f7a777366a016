_target_: tailfocus.losses.VSLoss
gamma: 0.2
tau: 1.2
reduction: mean
