# @package _global_
# Three restarts of the memory network on each bAbI task. experiments/babi/README.md has the results.
defaults:
  - override /task: babi
  - override /data: babi
  - override /model: memory_network

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: 0,1,2
      data.tasks: range(1,21)
