_target_: rlnlp.core.WeightedSum
weights: {novelty: 1.0}
