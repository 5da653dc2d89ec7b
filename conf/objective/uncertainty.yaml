# Learns the weights of the two losses, as DCN+ does.
_target_: rlnlp.core.Uncertainty
limit: 3.0  # on the size of each log-variance
traits:
  terms: [supervised, rl]
  order: 4
