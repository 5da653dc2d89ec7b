# @package _global_
# A small DCN+ for a few thousand Chinese questions. Give data.train=FILE and data.validation=FILE.
defaults:
  - squad_cpu
  - override /data: files
  - _self_

model:
  vectors: ["hf:google-bert/bert-base-multilingual-cased@64"]
  hidden: 32
  decoder_steps: 1
  dropout: 0.2
  max_answer_tokens: 50
objective:
  rl_weight: 0.5
stages:
  main: {epochs: 5, learning_rate: 0.004}
trainer:
  batch_size: 16
  validate_every: 5
