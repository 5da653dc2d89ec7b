weights: {f1: 1.0}
