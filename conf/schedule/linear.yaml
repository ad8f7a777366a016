_target_: tailfocus.optim.Linear
warmup: 0.1
