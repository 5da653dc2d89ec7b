# @package _global_
# REFRESH with a network narrow enough for a CPU.
defaults:
  - override /task: refresh
  - override /data: cnn_dailymail

model: {widths: 2, hidden: 128}
stages:
  main: {epochs: 2, learning_rate: 0.002}
