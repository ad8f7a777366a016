_target_: tailfocus.losses.LogitAdjustedLoss
tau: 1.0
reduction: mean
