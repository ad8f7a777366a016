_target_: tailfocus.engine.tracking.csv_logger
