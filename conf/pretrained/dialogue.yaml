# A Hugging Face causal or encoder-decoder model, by name or folder, in place of the paper's LSTMs.
defaults:
  - /shared/dialogue@_here_
  - _self_

_target_: rlnlp.tasks.dialogue.models.pretrained.load_language_model
pretrained: HuggingFaceTB/SmolLM2-135M
lora: {rank: 16, alpha: null, target_modules: all-linear}
# A model has learned to forget what came before its end-of-text token, but not what came before a line break.
turn_separator: newline
context_turns: 7
forward_weight: 0.3
rollout_temperature: 0.7
judge: ${.sizes.${size}.judge}

sizes:
  # OmegaConf has no `if`, so the rank is looked up in a table whose only entry is for no rank.
  rates_by_lora_rank:
    None: {supervised: 0.0001, rl: 0.00001}
  small:
    judge: null
    max_reply_tokens: 14
    mmi_beam: 4
    openings: 20
    batch_size: 16
    learning_rate: ${..paper.learning_rate}
    epochs: 0.3
    rl_learning_rate: ${..paper.rl_learning_rate}
    rl_batch_size: 2
    rl_steps: 8
  paper:
    cpu_bfloat16: true
    judge: auto
    max_reply_tokens: 40
    mmi_beam: 8
    openings: 1000
    batch_size: 32
    learning_rate: ${oc.select:'model.sizes.rates_by_lora_rank.${model.lora.rank}.supervised',0.001}
    epochs: 1
    rl_learning_rate: ${oc.select:'model.sizes.rates_by_lora_rank.${model.lora.rank}.rl',0.0002}
    rl_batch_size: 16
    rl_steps: 500
