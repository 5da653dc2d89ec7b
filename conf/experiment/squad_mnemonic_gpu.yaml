# @package _global_
# The Mnemonic Reader at the paper's size with static word vectors, for one GPU. Not measured.
defaults:
  - override /task: mnemonic_reader
  - override /data: squad

stages:
  warm_start: {epochs: 12, learning_rate: 0.002}
  main: {epochs: 1, learning_rate: 0.0001}
trainer:
  batch_size: 96
  validate_every: 2
  keep: last
