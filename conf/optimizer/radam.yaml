_target_: torch.optim.RAdam
betas: [0.9, 0.999]
eps: 1.0e-8
decoupled_weight_decay: false
