_target_: tailfocus.data.sampling.Sampling
q: 0.5
