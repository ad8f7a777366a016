_target_: tailfocus.losses.CrossEntropyLoss
reduction: mean
