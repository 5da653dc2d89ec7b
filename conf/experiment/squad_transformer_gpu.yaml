# @package _global_
# ALBERT-base, fine-tuned and then given its RL stage, for one GPU. Not measured.
defaults:
  - override /task: transformer_qa
  - override /data: squad

model:
  encoder: albert/albert-base-v2
stages:
  warm_start: {epochs: 2, learning_rate: 0.00003}
  main: {epochs: 0.25, learning_rate: 0.000005}
trainer:
  keep: last
