_target_: tailfocus.loggers.csv_logger
