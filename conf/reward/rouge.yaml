_target_: rlnlp.core.WeightedSum
weights: {rouge: 1.0}
