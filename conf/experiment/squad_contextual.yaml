# @package _global_
# The same, with a frozen encoder that has never seen SQuAD.
defaults:
  - squad_gpu
  - _self_

model:
  encoder: albert/albert-base-v2
stages:
  main: {epochs: 3, learning_rate: 0.0015}
trainer:
  validate_every: 1
