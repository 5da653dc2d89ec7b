# Muon updates the matrices, and AdamW updates the other parameters.
_target_: torch.optim.Muon
momentum: 0.95
nesterov: true
ns_coefficients: [3.4445, -4.775, 2.0315]
eps: 1.0e-7
ns_steps: 5
adjust_lr_fn: null
