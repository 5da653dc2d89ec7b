_target_: torch.optim.lr_scheduler.LinearLR
start_factor: 1.0
end_factor: 0.0
total_iters: null  # the stage's steps
