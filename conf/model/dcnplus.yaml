# Xiong, Zhong and Socher 2018. docs/span-qa.md explains each switch.
name: dcnplus
_target_: rlnlp.tasks.span_qa.models.dcn.DCN
vectors: ${.sizes.${size}.vectors}
encoder: null
korean_syllables: true
word_features: ${.sizes.${size}.word_features}
hidden: ${.sizes.${size}.hidden}
bidirectional: true
coattention_layers: 2
decoder_steps: ${.sizes.${size}.decoder_steps}
scorer: highway_maxout
pool: ${.sizes.${size}.pool}
experts: true
end_sees_start: false
dropout: ${.sizes.${size}.dropout}
word_dropout: 0.075
max_answer_tokens: null  # by the training data's script
max_training_words: 400
distractor_share: 0.0  # it reads a long context whole, and loses little
window: null
window_overlap: 128
n_best: 0
abstain_threshold: 0.0

sizes:
  small:
    vectors: [random@32]
    word_features: true
    hidden: 32
    decoder_steps: 2
    pool: 4
    dropout: 0.0
    batch_size: 32
    learning_rate: 0.004
    epochs: 6
  paper:
    cpu_bfloat16: true
    vectors: null  # BERT-base's table, English or multilingual as the training data needs
    word_features: false
    hidden: 200
    decoder_steps: 4
    pool: 16
    dropout: 0.2
    batch_size: 64
    learning_rate: 0.001
    epochs: 10
