_target_: rlnlp.core.WeightedSum
weights: {information_flow: 1.0}
