_target_: torch.optim.lr_scheduler.OneCycleLR
max_lr: null  # the stage's learning rate
total_steps: null  # the stage's steps
pct_start: 0.3
anneal_strategy: cos
cycle_momentum: true
div_factor: 25.0
final_div_factor: 1.0e+4
