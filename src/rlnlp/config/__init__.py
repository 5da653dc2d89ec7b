"""Turns Hydra's config into a checked plan, or refuses it. Nothing here imports torch."""
