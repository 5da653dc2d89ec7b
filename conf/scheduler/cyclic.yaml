_target_: torch.optim.lr_scheduler.CyclicLR
base_lr: 0.0
max_lr: null  # the stage's learning rate
step_size_up: 2000
mode: triangular
cycle_momentum: true
