# @package _global_
# The network, the rewards and the gradient as the paper has them. docs/dialogue.md says why this is not the default.
defaults:
  - override /task: dialogue

model:
  forward_weight: 1.0
  discount: 1.0
  rollout_temperature: 1.0
  least_cosine: 0.001
  copy_gate: false
  decoding: beam
reward:
  weights: {ease_of_answering: 0.25, information_flow: 0.25, semantic_coherence: 0.5}
objective:
  kl: 0.0
