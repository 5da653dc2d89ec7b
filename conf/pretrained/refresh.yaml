# REFRESH with a frozen sentence encoder in place of its convolutions.
_target_: rlnlp.tasks.summarization.models.refresh.Refresh
sentences: 3
encoder: sentence-transformers/all-MiniLM-L6-v2
hidden: ${.sizes.${size}.hidden}
dropout: 0.2
labels: collective
cues: ${.sizes.${size}.cues}
max_sentences: 110
max_words: 100
table_sentences: 20
trigram_blocking: false
rouge_tokenizer: auto

sizes:
  small:
    cues: true
    hidden: 32
    batch_size: 20
    learning_rate: 0.003
    epochs: 4
  paper:
    cues: false
    hidden: 600
    batch_size: 20
    learning_rate: 0.001
    epochs: 4
