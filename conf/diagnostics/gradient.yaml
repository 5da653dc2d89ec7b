# Measured at every validation, on one fixed batch.
samples: 4  # per example, the same for every baseline
draws: 32   # gradients per baseline
