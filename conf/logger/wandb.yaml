_target_: tailfocus.loggers.wandb_run.start
project: null  # $WANDB_PROJECT, else tailfocus
entity: null
name: null     # the run's folder
group: null    # the sweep's folder
mode: null     # $WANDB_MODE or `wandb offline`, else online if you are logged in and offline if not
