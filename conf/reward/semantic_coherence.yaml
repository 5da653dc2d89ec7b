_target_: rlnlp.core.WeightedSum
weights: {semantic_coherence: 1.0}
