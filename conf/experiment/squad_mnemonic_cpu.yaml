# @package _global_
# A small Mnemonic Reader on all of SQuAD, sized for a CPU: the warm start, then the paper's RL.
defaults:
  - override /task: mnemonic_reader
  - override /data: squad

model:
  hidden: 64
  character_hidden: 8
  dropout: 0.1
  distractor_share: 0.0  # as its published score was measured; long contexts need the default
stages:
  warm_start: {epochs: 2, learning_rate: 0.0025}
  main: {epochs: 0.1, learning_rate: 0.0002}
trainer:
  batch_size: 32
  validate_every: 2
  keep: last
