# The exact mean reward under the policy.
_target_: rlnlp.core.Expected
traits:
  needs: [table]
  unbiased: true
  order: 8
