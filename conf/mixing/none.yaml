# @package _global_
mixing: null
