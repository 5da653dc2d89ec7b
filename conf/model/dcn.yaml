# Xiong, Zhong and Socher 2017: DCN+ without the second coattention layer and the experts.
defaults:
  - dcnplus
  - _self_

name: dcn
bidirectional: false
coattention_layers: 1
experts: false
word_dropout: 0.0
