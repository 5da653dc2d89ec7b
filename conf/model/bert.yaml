# A Hugging Face encoder, fine-tuned to choose a bAbI answer. docs/babi.md explains each setting.
name: bert
_target_: rlnlp.tasks.babi.models.bert.BertReader
encoder: ${.sizes.${size}.encoder}
dropout: 0.1
max_pieces: null  # the encoder's own limit

sizes:
  small:
    encoder: google/bert_uncased_L-2_H-128_A-2
    batch_size: 32
    learning_rate: 0.0005
    epochs: 4
  paper:
    encoder: google-bert/bert-base-uncased
    batch_size: 32
    learning_rate: 0.00003
    epochs: 20
