# @package _global_
# A small DCN+ on all of SQuAD, sized for two CPU cores.
defaults:
  - override /task: dcnplus
  - override /data: squad
  - override /objective: mixed
  - override /estimator: exact

model:
  word_features: true
  hidden: 64
  pool: 2
  decoder_steps: 2
  dropout: 0.1
  word_dropout: 0.0
objective:
  rl_weight: 0.8
stages:
  main: {epochs: 2, learning_rate: 0.003}
trainer:
  precision: float32
  batch_size: 32
  keep: last
