"""The run folder: its files, and its life from the first attempt to the result."""

from tailfocus.runs.folder import Refused, Run, find_runs

__all__ = ["Refused", "Run", "find_runs"]
