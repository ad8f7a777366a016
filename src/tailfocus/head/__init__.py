"""A linear head that is fitted to convergence on a frozen backbone's features.

features.py    encodes each image once, and keeps its features on disk
linear.py      the head, and the scaling of its features
solving.py     the best weights for one strength of regularisation
trials.py      how well a strength and a set of features do, by cross-validation
choosing.py    which strength, and whether the patches' features help
"""
