_target_: tailfocus.losses.LogitAdjustedLoss
tau: 1.5
reduction: mean
