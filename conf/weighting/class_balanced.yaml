_target_: tailfocus.losses.weighting.class_balanced
beta: 0.9999
start: 0.0
