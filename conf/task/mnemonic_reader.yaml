# @package _global_
defaults:
  - override /model: mnemonic_reader

task: mnemonic_reader
stages:
  warm_start:
    epochs: ${model.sizes.${size}.warm_start_epochs}
    learning_rate: ${model.sizes.${size}.warm_start_learning_rate}
    warmup: 0.03
    schedule: linear
