_target_: torch.optim.ASGD
lambd: 1.0e-4
alpha: 0.75
t0: 1.0e+6
