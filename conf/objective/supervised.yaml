# The task's supervised loss alone.
_target_: rlnlp.core.Supervised
traits:
  terms: [supervised]
  order: 1
