# @package _global_
defaults:
  - override /model: transformer

task: transformer_qa
stages:
  warm_start:
    epochs: ${model.sizes.${size}.warm_start_epochs}
    learning_rate: ${model.sizes.${size}.warm_start_learning_rate}
    warmup: 0.1
    schedule: linear
