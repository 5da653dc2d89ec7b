_target_: torch.optim.Adagrad
lr_decay: 0.0
initial_accumulator_value: 0.0
eps: 1.0e-10
