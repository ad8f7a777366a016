_target_: tailfocus.losses.SoftmaxFocalLoss
gamma: 2.0
tau: 0.0
reduction: mean
