_target_: tailfocus.optim.Steps
warmup: 0.025
milestones: [0.8, 0.9]
drop: 0.01
