# PPO: several updates on each batch of samples, with a clipped probability ratio.
_target_: rlnlp.core.Clipped
samples: null  # the baseline's default
updates: 4
clip: 0.2
traits:
  needs: [sampling]
  unfit_baselines: [dynamic_critical]  # the greedy action has no ratio
  unbiased: false
  order: 4
