# Nothing is subtracted from the rewards.
_target_: rlnlp.core.NoBaseline
traits:
  unbiased: true
  order: 1
