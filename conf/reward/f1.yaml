_target_: rlnlp.core.WeightedSum
weights: {f1: 1.0}
