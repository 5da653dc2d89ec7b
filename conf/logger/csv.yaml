csv:
  _target_: pytorch_lightning.loggers.CSVLogger
  save_dir: null  # the run folder
  name: csv
  version: ""
  flush_logs_every_n_steps: 100
