_target_: rlnlp.core.WeightedSum
weights: {accuracy: 1.0}
