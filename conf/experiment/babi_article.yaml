# @package _global_
# Deng, Liu and Xu 2022: RNN, LSTM and BERT on four bAbI tasks. experiments/babi/README.md has the results.
defaults:
  - override /task: babi
  - override /data: babi

# BERT's small size is a two-layer encoder. The recurrent models' is the network that they use on real data.
size: small
stages:
  main:
    epochs: 20

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      data.tasks: 2,7,16,20
      model: rnn,lstm,bert
      seed: 0,1,2
