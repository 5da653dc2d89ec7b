early_stopping:
  _target_: pytorch_lightning.callbacks.EarlyStopping
  monitor: val/score
  mode: max
  patience: 3  # validations
  min_delta: 0.0
  stopping_threshold: null
  divergence_threshold: null
