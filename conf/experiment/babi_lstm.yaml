# @package _global_
# One LSTM for each bAbI task. experiments/babi/README.md has the results.
defaults:
  - override /task: babi
  - override /data: babi
  - override /model: lstm

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data.tasks: range(1,21)
