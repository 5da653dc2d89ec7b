# Each task that has such a model sets it up in conf/pretrained.
defaults:
  - _self_
  - optional /pretrained@_here_: ${task}

name: pretrained
sizes:
  small: {batch_size: 1, learning_rate: 1, epochs: 1}
  paper: {batch_size: 1, learning_rate: 1, epochs: 1}
