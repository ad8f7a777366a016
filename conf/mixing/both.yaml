_target_: tailfocus.data.mixing.Mixing
probability: 1.0
cutmix: 0.5
partner_q: 0.7
