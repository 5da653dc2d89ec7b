_target_: rlnlp.core.WeightedSum
weights: {rouge2: 1.0}
