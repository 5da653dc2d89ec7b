# Hu et al. 2018, arXiv v6. docs/span-qa.md explains each switch.
name: mnemonic_reader
_target_: rlnlp.tasks.span_qa.models.mnemonic.MnemonicReader
vectors: ${.sizes.${size}.vectors}
encoder: null
korean_syllables: true
word_features: true
character_hidden: ${.sizes.${size}.character_hidden}
hidden: ${.sizes.${size}.hidden}
blocks: 3
reattention: true
mask_diagonal: false
dropout: ${.sizes.${size}.dropout}
word_dropout: 0.0
max_answer_tokens: null  # by the training data's script
max_training_words: 400
distractor_share: ${.sizes.${size}.distractor_share}
window: 384
window_overlap: 128
n_best: 0
abstain_threshold: 0.0

sizes:
  small:
    vectors: [random@32]
    character_hidden: 4
    hidden: 24
    dropout: 0.0
    distractor_share: 0.0  # the demo's contexts contradict each other
    batch_size: 32
    warm_start_learning_rate: 0.006
    warm_start_epochs: 4
    learning_rate: 0.001
    epochs: 1
  paper:
    cpu_bfloat16: true
    vectors: null  # BERT-base's table, English or multilingual as the training data needs
    character_hidden: 50
    hidden: 100
    dropout: 0.3
    distractor_share: 0.1
    batch_size: 48
    warm_start_learning_rate: 0.0008
    warm_start_epochs: 15
    learning_rate: 0.0001
    epochs: 2
