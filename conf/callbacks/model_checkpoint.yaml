# Lightning's checkpoints, in addition to the run's own best.pt and last.pt.
model_checkpoint:
  _target_: pytorch_lightning.callbacks.ModelCheckpoint
  monitor: val/score
  mode: max
  save_top_k: 1
  save_last: null
  save_weights_only: false
  dirpath: null  # a folder inside the run folder
  filename: null
  every_n_train_steps: null
  every_n_epochs: null
