_target_: rlnlp.core.WeightedSum
weights: {no_repeat: 1.0}
