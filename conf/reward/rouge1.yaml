_target_: rlnlp.core.WeightedSum
weights: {rouge1: 1.0}
