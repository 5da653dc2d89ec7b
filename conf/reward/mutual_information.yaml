weights: {mutual_information: 1.0}
