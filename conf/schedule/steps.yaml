_target_: tailfocus.engine.schedules.Steps
warmup: 0.025
milestones: [0.8, 0.9]
drop: 0.01
