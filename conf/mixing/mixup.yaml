_target_: tailfocus.data.mixing.Mixing
probability: 1.0
cutmix: 0.0
partner_q: 0.7
