# What both dialogue models have. docs/dialogue.md explains each setting.
context_turns: 2
max_turn_tokens: 48
max_reply_tokens: ${.sizes.${size}.max_reply_tokens}
dull:
  - I don't know what you are talking about.
  - I have no idea.
  - I don't know.
  - I'm not sure.
  - I don't think so.
  - I don't understand.
  - I don't know what you mean.
  - I'm sorry.
first_turns: 2
last_turns: 5
# With the paper's values, which experiment=dialogue_paper has, the policy settles on one generic reply.
discount: 0.0
forward_weight: 0.0
rollout_temperature: 0.6
least_cosine: 0.5
# A policy is decoded as it was trained: a null temperature is rollout_temperature.
decoding: sampling
beam: 10
length_penalty: 1.0
temperature: null
block_ngrams: null
mmi_beam: ${.sizes.${size}.mmi_beam}
mmi_weight: 0.5
mmi_length_bonus: 0.0
openings: ${oc.select:'model.sizes.openings_by_max_held_out.${data.max_held_out}',${data.max_held_out}}
side_by_side: true
judge: null

sizes:
  # OmegaConf has no `if`, so the limit is looked up in a table whose only entry is for no limit.
  openings_by_max_held_out:
    None: ${model.sizes.${size}.openings}
