# @package _global_
# DCN+ at the paper's size with static word vectors, sized for five minutes on one GPU.
defaults:
  - override /task: dcnplus
  - override /data: squad
  - override /objective: mixed
  - override /estimator: exact

model:
  word_features: true
objective:
  rl_weight: 0.8
stages:
  main: {epochs: 10, learning_rate: 0.002}
trainer:
  batch_size: 128
  validate_every: 2
  keep: last
