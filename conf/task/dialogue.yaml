# @package _global_
defaults:
  - override /model: seq2seq
  - override /stages: dialogue

task: dialogue
data:
  subtitles: null  # whether plain text is cleaned as subtitles; if null, only data=opensubtitles is
  max_held_out: null
trainer:
  # The longest conversations may be the worst ones, so no score picks the weights.
  keep: last
  # A loss is summed over a reply, so a tight limit would count short replies for more than long ones.
  gradient_clip: 100.0
  average_decay: 0.99
