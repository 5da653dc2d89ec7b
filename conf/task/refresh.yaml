# @package _global_
defaults:
  - override /model: refresh

task: refresh
