weights: {rouge: 1.0}
