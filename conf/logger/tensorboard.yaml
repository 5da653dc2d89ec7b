tensorboard:
  _target_: pytorch_lightning.loggers.TensorBoardLogger
  save_dir: null  # the run folder
  name: tensorboard
  version: ""
  purge_step: 0  # a resumed run logs its history again, which then replaces the earlier events
  default_hp_metric: false
