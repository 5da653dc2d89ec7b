# The reward of the greedy action.
_target_: rlnlp.core.SelfCritical
traits:
  unbiased: true
  order: 4
