_target_: torch.optim.lr_scheduler.MultiStepLR
milestones: ???  # a list of steps, such as [1000,2000]
gamma: 0.1
