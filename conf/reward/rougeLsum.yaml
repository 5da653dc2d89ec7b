_target_: rlnlp.core.WeightedSum
weights: {rougeLsum: 1.0}
