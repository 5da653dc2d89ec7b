# @package _global_
defaults:
  - override /model: dcnplus

task: dcnplus
