warm_start:
  objective: supervised
  epochs: 0
  steps: null
  batch_size: null
  learning_rate: ${model.sizes.${size}.learning_rate}
  warmup: 0.03
  schedule: constant
main:
  objective: null
  epochs: ${model.sizes.${size}.epochs}
  steps: null
  batch_size: null
  learning_rate: ${model.sizes.${size}.learning_rate}
  warmup: 0.03
  schedule: linear
