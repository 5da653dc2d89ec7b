_target_: rlnlp.core.WeightedSum
weights: {mutual_information: 1.0}
