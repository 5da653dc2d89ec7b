# Narayan, Cohen and Lapata 2018. docs/summarization.md explains each setting.
name: refresh
_target_: rlnlp.tasks.summarization.models.refresh.Refresh
sentences: 3
vectors: ${.sizes.${size}.vectors}
widths: ${.sizes.${size}.widths}
channels: ${.sizes.${size}.channels}
hidden: ${.sizes.${size}.hidden}
dropout: 0.0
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
    vectors: [random@32]
    widths: 2
    channels: 24
    hidden: 32
    batch_size: 20
    learning_rate: 0.003
    epochs: 4
  paper:
    cues: false
    vectors: ["hf:google-bert/bert-base-uncased@200"]
    widths: 7
    channels: 50
    hidden: 600
    batch_size: 20
    learning_rate: 0.001
    epochs: 4
