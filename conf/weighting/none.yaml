# @package _global_
weighting: null
