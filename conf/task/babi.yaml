# @package _global_
defaults:
  - override /model: lstm

task: babi
