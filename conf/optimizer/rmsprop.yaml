_target_: torch.optim.RMSprop
alpha: 0.99
eps: 1.0e-8
momentum: 0.0
centered: false
