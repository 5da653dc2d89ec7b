# model=FILE.py:NAME starts from the settings of the task's default model.
defaults:
  - _self_
  - optional /shared/default_model@_here_: ${task}

# These stand in for a task that has no default model here, so that it can be refused in plain words.
sizes:
  small: {batch_size: 1, learning_rate: 1, epochs: 1}
  paper: {batch_size: 1, learning_rate: 1, epochs: 1}
