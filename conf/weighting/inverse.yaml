_target_: tailfocus.losses.weighting.inverse
start: 0.0
