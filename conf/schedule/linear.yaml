_target_: tailfocus.engine.schedules.Linear
warmup: 0.1
