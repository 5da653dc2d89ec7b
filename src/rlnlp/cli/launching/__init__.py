"""Starts runs and sweeps through Hydra's launchers, and resumes them."""
