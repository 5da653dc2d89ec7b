# @package _global_
wandb:
  project: rlnlp
  entity: null
  group: null  # by default, the sweep folder's name
  offline: false
