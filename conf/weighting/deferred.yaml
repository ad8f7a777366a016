_target_: tailfocus.losses.weighting.class_balanced
beta: 0.9999
start: 0.8  # equal weights until this fraction of training
