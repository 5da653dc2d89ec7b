_target_: torch.optim.lr_scheduler.CosineAnnealingLR
T_max: null  # the stage's steps
eta_min: 0.0
