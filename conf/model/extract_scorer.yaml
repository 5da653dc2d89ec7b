# Our own model, which scores whole extracts of one to `sentences` sentences.
name: extract_scorer
_target_: rlnlp.tasks.summarization.models.extract_scorer.ExtractScorer
sentences: 3
vectors: ${.sizes.${size}.vectors}
widths: 2
channels: ${.sizes.${size}.channels}
hidden: ${.sizes.${size}.hidden}
dropout: 0.1
max_sentences: 110
max_words: 100
table_sentences: 16
trigram_blocking: false
rouge_tokenizer: auto

sizes:
  small:
    vectors: [random@32]
    channels: 24
    hidden: 16
    batch_size: 20
    learning_rate: 0.003
    epochs: 4
  paper:
    vectors: ["hf:google-bert/bert-base-uncased@200"]
    channels: 48
    hidden: 64
    batch_size: 20
    learning_rate: 0.003
    epochs: 3
