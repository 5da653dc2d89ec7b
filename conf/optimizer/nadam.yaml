_target_: torch.optim.NAdam
betas: [0.9, 0.999]
eps: 1.0e-8
momentum_decay: 0.004
decoupled_weight_decay: false
