# A bAbI baseline. docs/babi.md explains each setting.
name: lstm
embedding: 31
hidden: ${.sizes.${size}.hidden}
layers: 1
dropout: 0.0
question_first: true
max_words: 200

sizes:
  small:
    hidden: 64
    batch_size: 32
    learning_rate: 0.01
    epochs: 15
  paper:
    hidden: 64
    batch_size: 64
    learning_rate: 0.008
    epochs: 20
