# @package _global_
# Losses x gammas x seeds. A grid over loss.gamma can't hold cross-entropy, which has none, so each case is
# written out and laid over the ce config.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      loss: ce
      +loss: >-
        {_target_:tailfocus.losses.CrossEntropyLoss},
        {_target_:tailfocus.losses.LogitAdjustedLoss,tau:1},
        {_target_:tailfocus.losses.FocalLoss,gamma:0.5},
        {_target_:tailfocus.losses.FocalLoss,gamma:1},
        {_target_:tailfocus.losses.FocalLoss,gamma:2},
        {_target_:tailfocus.losses.SoftmaxFocalLoss,gamma:0.5},
        {_target_:tailfocus.losses.SoftmaxFocalLoss,gamma:1},
        {_target_:tailfocus.losses.SoftmaxFocalLoss,gamma:2}
      seed: 0,1,2
