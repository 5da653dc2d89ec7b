# @package _global_
# Goes on to DailyDialog from a run of dialogue_cpu's supervised stages, which init_from=RUN names.
defaults:
  - dialogue_cpu
  - override /data: dailydialog

model:
  dropout: 0.1
stages:
  forward: {epochs: 2, learning_rate: 0.002}
  backward: {epochs: 1, learning_rate: 0.002}
