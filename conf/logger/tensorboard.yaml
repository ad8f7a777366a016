_target_: tailfocus.loggers.tensorboard_logger  # needs the tensorboard extra
