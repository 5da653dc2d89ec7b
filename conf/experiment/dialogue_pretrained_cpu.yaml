# @package _global_
# The recommended recipe on DailyDialog, with as few steps as a CPU can take in about two hours.
defaults:
  - override /task: dialogue
  - override /model: pretrained
  - override /data: dailydialog

data:
  max_held_out: 80
model:
  side_by_side: false
stages:
  forward: {steps: 60, batch_size: 8}
  backward: {steps: 30, batch_size: 16}
  mutual_information: {steps: 0}  # its reward is also a part of the next stage's
  simulation: {steps: 20, batch_size: 2}
trainer:
  average_decay: 0
