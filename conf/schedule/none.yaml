# @package _global_
# A constant rate.
schedule: null
