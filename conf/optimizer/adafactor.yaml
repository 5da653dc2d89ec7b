_target_: torch.optim.Adafactor
beta2_decay: -0.8
eps: [null, 0.001]
d: 1.0
