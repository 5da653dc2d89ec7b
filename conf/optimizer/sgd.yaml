_target_: torch.optim.SGD
momentum: 0.0
dampening: 0.0
nesterov: false
