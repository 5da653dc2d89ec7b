_target_: torch.optim.lr_scheduler.CosineAnnealingWarmRestarts
T_0: 1000  # steps until the first restart
T_mult: 1
eta_min: 0.0
