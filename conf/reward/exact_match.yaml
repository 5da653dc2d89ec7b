_target_: rlnlp.core.WeightedSum
weights: {exact_match: 1.0}
