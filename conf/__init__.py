"""Hydra configs, one folder per group."""
