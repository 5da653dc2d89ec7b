# A bAbI baseline. docs/babi.md explains each setting.
name: lstm
_target_: rlnlp.tasks.babi.models.recurrent.RecurrentReader
embedding: 31  # the LSTM layer adds at least one feature, up to a multiple of eight
hidden: 64
layers: 1
dropout: 0.0
question_first: true
max_words: null  # no limit

sizes:
  small:
    batch_size: 64
    learning_rate: 0.008
    epochs: 40
  paper:
    batch_size: 64
    learning_rate: 0.008
    epochs: 20
