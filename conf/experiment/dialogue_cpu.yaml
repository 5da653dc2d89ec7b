# @package _global_
# A small model on OpenSubtitles, sized for a CPU.
defaults:
  - override /task: dialogue
  - override /data: opensubtitles

model:
  vocabulary: 4000
  hidden: 192
  layers: 1
  dropout: 0.0
stages:
  forward: {epochs: 1, learning_rate: 0.003}
  backward: {epochs: 0.25, learning_rate: 0.003}
  mutual_information: {steps: 100, batch_size: 64, learning_rate: 0.0003}
  simulation: {steps: 200, batch_size: 12, learning_rate: 0.0007}
trainer:
  validate_every: 0.5
