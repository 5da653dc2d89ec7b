weights: {accuracy: 1.0}
