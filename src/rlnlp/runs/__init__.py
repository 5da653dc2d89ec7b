"""What runs and sweeps leave on disk. Nothing here imports torch."""
