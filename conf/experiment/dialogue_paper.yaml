# @package _global_
# The rewards and the gradient as the paper has them. docs/dialogue.md says why this is not the default.
defaults:
  - override /task: dialogue

model:
  forward_weight: 1.0
  discount: 1.0
objective:
  kl: 0.0
