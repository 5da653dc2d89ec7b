_target_: torch.optim.lr_scheduler.ReduceLROnPlateau
mode: max  # it follows val/score, where higher is better
factor: 0.1
patience: 10  # validations
threshold: 1.0e-4
cooldown: 0
min_lr: 0.0
