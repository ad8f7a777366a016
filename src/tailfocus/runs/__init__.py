from tailfocus.runs.folder import Job, Refused, Run, find_runs, write_csv  # noqa: F401
