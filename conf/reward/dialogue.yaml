_target_: rlnlp.core.WeightedSum
weights: {ease_of_answering: 0.25, information_flow: 0.25, semantic_coherence: 0.5, no_repeat: 1.0}
