# Applied by hydra/sweeper=optuna. A trial's value is the task's validation score.
direction: maximize
max_failure_rate: 1.0  # a failed trial does not end the search
n_trials: 20
