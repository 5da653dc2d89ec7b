_target_: torch.optim.Rprop
etas: [0.5, 1.2]
step_sizes: [1.0e-6, 50]
