# The policy-gradient loss alone.
_target_: rlnlp.core.Reinforcement
traits:
  terms: [rl]
  order: 2
