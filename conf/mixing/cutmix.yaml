_target_: tailfocus.data.mixing.Mixing
probability: 1.0
cutmix: 1.0
partner_q: 0.7
