# (1 - rl_weight) x the supervised loss + rl_weight x the policy-gradient loss.
_target_: rlnlp.core.Mixed
rl_weight: 0.5
traits:
  terms: [supervised, rl]
  order: 3
