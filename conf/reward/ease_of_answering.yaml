_target_: rlnlp.core.WeightedSum
weights: {ease_of_answering: 1.0}
