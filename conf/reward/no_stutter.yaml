_target_: rlnlp.core.WeightedSum
weights: {no_stutter: 1.0}
