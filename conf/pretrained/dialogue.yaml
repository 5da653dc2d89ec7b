# A Hugging Face causal or encoder-decoder model, by name or folder, in place of the paper's LSTMs.
defaults:
  - /shared/dialogue@_here_

_target_: rlnlp.tasks.dialogue.models.pretrained.load_language_model
pretrained: distilbert/distilgpt2

sizes:
  small:
    max_reply_tokens: 14
    mmi_beam: 10
    openings: 20
    batch_size: 16
    learning_rate: 0.0003
    epochs: 0.3
    rl_learning_rate: 0.00002
    rl_batch_size: 2
    rl_steps: 8
  paper:
    cpu_bfloat16: true
    max_reply_tokens: 24
    mmi_beam: 50
    openings: 1000
    batch_size: 64
    learning_rate: 0.0001
    epochs: 3
    rl_learning_rate: 0.00001
    rl_batch_size: 16
    rl_steps: 2000
