# @package _global_
# A six-layer MiniLM on a part of one SQuAD epoch, sized for a CPU. It was trained to rank MS MARCO, never on SQuAD.
defaults:
  - override /task: transformer_qa
  - override /data: squad

model:
  encoder: cross-encoder/ms-marco-MiniLM-L6-v2
  dropout: 0.0
  # These two are as its published score was measured. Long contexts need their defaults.
  distractor_share: 0.0
  short_window: null
stages:
  warm_start: {epochs: 0.08, learning_rate: 0.0001}
  main: {epochs: 0.02, learning_rate: 0.00002}
trainer:
  batch_size: 16
  average_decay: 0.99
  keep: last
