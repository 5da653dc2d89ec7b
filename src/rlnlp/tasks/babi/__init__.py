"""Question answering on the bAbI tasks (Weston et al. 2015)."""
