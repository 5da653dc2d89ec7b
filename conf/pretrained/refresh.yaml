# REFRESH with a frozen sentence encoder in place of its convolutions.
sentences: 3
encoder: sentence-transformers/all-MiniLM-L6-v2
hidden: ${.sizes.${size}.hidden}
dropout: 0.2
labels: collective
max_sentences: 110
max_words: 100
table_sentences: 20
trigram_blocking: false

sizes:
  small:
    hidden: 32
    batch_size: 20
    learning_rate: 0.003
    epochs: 4
  paper:
    hidden: 600
    batch_size: 20
    learning_rate: 0.001
    epochs: 4
