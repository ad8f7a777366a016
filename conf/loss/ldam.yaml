_target_: tailfocus.losses.LDAMLoss
max_margin: 0.5
scale: 30.0  # of the cosine head, which this loss brings
reduction: mean
