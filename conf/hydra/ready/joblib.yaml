# Applied by hydra/launcher=joblib.
n_jobs: 2  # each loads its own model
batch_size: "1"
