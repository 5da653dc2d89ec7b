_target_: torch.optim.Adadelta
rho: 0.9
eps: 1.0e-6
