weights: {exact_match: 1.0}
