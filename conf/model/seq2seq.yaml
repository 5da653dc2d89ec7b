# Li et al. 2016. docs/dialogue.md explains each setting.
defaults:
  - /shared/dialogue@_here_

name: seq2seq
_target_: rlnlp.tasks.dialogue.models.seq2seq.Seq2Seq
vocabulary: ${.sizes.${size}.vocabulary}
hidden: ${.sizes.${size}.hidden}
layers: ${.sizes.${size}.layers}
dropout: ${.sizes.${size}.dropout}
copy_gate: true

sizes:
  small:
    vocabulary: 1000
    hidden: 64
    layers: 1
    dropout: 0.0
    max_reply_tokens: 14
    mmi_beam: 20
    openings: 200
    batch_size: 32
    learning_rate: 0.01
    epochs: 6
    rl_learning_rate: 0.002
    rl_batch_size: 8
    rl_steps: 120
  paper:
    cpu_bfloat16: true
    vocabulary: 25000
    hidden: 512
    layers: 2
    dropout: 0.2
    max_reply_tokens: 20
    mmi_beam: 50
    openings: 1000
    batch_size: 128
    learning_rate: 0.001
    epochs: 8
    rl_learning_rate: 0.0001
    rl_batch_size: 64
    rl_steps: 4000
