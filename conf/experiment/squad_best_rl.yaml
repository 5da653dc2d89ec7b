# @package _global_
# The method that scored best on held-out articles in experiments/span_qa: a warm start, then the exact gradient.
defaults:
  - squad_cpu
  - _self_

model:
  decoder_steps: 1
objective:
  rl_weight: 0.5
stages:
  warm_start: {epochs: 1, learning_rate: 0.003, schedule: linear}
  main: {steps: 200, learning_rate: 0.0005}
