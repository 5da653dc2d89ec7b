# @package _global_
# Our best recipe for CNN: whole extracts of one to three sentences, trained on the exact gradient.
defaults:
  - override /task: refresh
  - override /data: cnn_dailymail
  - override /model: extract_scorer
