# The LSTM baseline with a plain tanh cell.
defaults:
  - lstm
  - _self_

name: rnn

sizes:
  small:
    learning_rate: 0.002
  paper:
    learning_rate: 0.002
