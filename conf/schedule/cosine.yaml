_target_: tailfocus.engine.schedules.Cosine
warmup: 0.1
