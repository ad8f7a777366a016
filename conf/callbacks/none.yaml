# No callbacks beyond those in training.py.
