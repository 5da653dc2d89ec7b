# A Hugging Face encoder, fine-tuned to point at spans. docs/span-qa.md explains each setting.
name: transformer
_target_: rlnlp.tasks.span_qa.models.transformer.TransformerReader
encoder: ${.sizes.${size}.encoder}
dropout: ${.sizes.${size}.dropout}
max_answer_tokens: null  # by the training data's script
max_training_words: 400
distractor_share: ${.sizes.${size}.distractor_share}
window: 384
window_overlap: 128
short_window: 128
n_best: 0
abstain_threshold: 0.0

sizes:
  small:
    encoder: google/bert_uncased_L-2_H-128_A-2
    dropout: 0.0
    distractor_share: 0.0  # the demo's contexts contradict each other
    batch_size: 32
    warm_start_learning_rate: 0.001
    warm_start_epochs: 3
    learning_rate: 0.0002
    epochs: 1
  paper:
    cpu_bfloat16: true
    encoder: null  # BERT-base, English or multilingual as the training data needs
    dropout: null  # the encoder's own
    distractor_share: 0.1
    batch_size: 32
    warm_start_learning_rate: 0.00005
    warm_start_epochs: 2
    learning_rate: 0.00001
    epochs: 0.25
