# @package _global_
# The same, with a frozen encoder that has never seen SQuAD in ELMo's place. Not measured.
defaults:
  - squad_mnemonic_gpu
  - _self_

model:
  encoder: albert/albert-base-v2
  dropout: 0.2
stages:
  warm_start: {epochs: 3, learning_rate: 0.0015}
  main: {epochs: 0.5}
trainer:
  validate_every: 1
