_target_: tailfocus.data.sampling.Sampling
q: 1.0
