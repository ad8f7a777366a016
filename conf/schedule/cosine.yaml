_target_: tailfocus.optim.Cosine
warmup: 0.1
